#include "probes/sweep/sweep.hpp"

#include <algorithm>
#include <cmath>

#include "probes/sweep/tuning.hpp"
#include "transfer/staging/routines.hpp"

namespace copyplan {
namespace {

constexpr Bytes least_size_tuned = 64 * KiB;
constexpr Seconds very_quick{100e-6};
// A visit takes samples until it has this many, or has lasted so long.
constexpr int burst_samples = 3;
constexpr Seconds burst_time{300e-6};
constexpr Seconds longest_lapped{200e-6};
constexpr Seconds shortest_lap_interval{0.5};

double as_number(Bytes size) { return static_cast<double>(size); }

Bytes between(Bytes low, Bytes high) {
  const auto middle = static_cast<Bytes>(std::sqrt(as_number(low) * as_number(high)));
  return middle < 4 * KiB ? middle : middle / 256 * 256;
}

// A miss of this much is no noise, however few the samples.
constexpr double plain_step = 0.6;

bool is_bend(const Point& below, const Point& middle, const Point& above, double tolerance) {
  Curve without;
  without.insert(below);
  without.insert(above);
  const Timing predicted = without.at(middle.bytes);
  const Timing& found = middle.timing;
  const double miss = std::max(predicted.seconds / found.seconds, found.seconds / predicted.seconds) - 1;
  const bool beyond_noise = predicted.high < found.low || predicted.low > found.high;
  return miss > plain_step || (miss > tolerance && beyond_noise);
}

// As where an allocator stops taking blocks from its pool.
bool is_leap(const Point& below, const Point& above) {
  constexpr double least_leap = 3;
  return above.timing.seconds / below.timing.seconds >
         least_leap * as_number(above.bytes) / as_number(below.bytes);
}

// A few samples that happen to agree say little of the next. Such a point gets at least the spread of the
// nearest one that has enough.
Curve with_honest_spread(const Curve& curve) {
  constexpr int enough = 6;
  Curve well_sampled;
  for (const Point& point : curve.points()) {
    if (point.samples >= enough) well_sampled.insert(point);
  }
  Curve widened = curve;
  for (Point point : curve.points()) {
    if (point.samples >= enough || well_sampled.empty()) continue;
    const Timing& model = well_sampled.nearest(point.bytes).timing;
    const Timing scaled = model * (point.timing.seconds / model.seconds);
    point.timing.low = std::min(point.timing.low, scaled.low);
    point.timing.high = std::max(point.timing.high, scaled.high);
    widened.insert(point);
  }
  return widened;
}

}  // namespace

void Sweep::add(Experiment experiment) {
  Track& track = tracks_.emplace_back(Track{std::move(experiment)});
  for (const Bytes size : track.experiment.sizes) track.cells[size].point.bytes = size;
}

bool Sweep::has_room_for(const Track& track, Bytes size) {
  const auto above = track.cells.lower_bound(size);
  if (track.ended || above == track.cells.begin() || above == track.cells.end()) return false;
  // Closer points would tell apart only noise.
  constexpr double least_step = 1.04;
  return as_number(above->first) >= as_number(size) * least_step &&
         as_number(size) >= as_number(std::prev(above)->first) * least_step;
}

void Sweep::add_point(Track& track, Bytes size) {
  if (has_room_for(track, size)) track.cells[size].point.bytes = size;
}

void Sweep::add_point(const SeriesKey& key, Bytes size) {
  for (Track& track : tracks_) {
    if (track.experiment.key == key) add_point(track, size);
  }
}

void Sweep::add_points_at_bends(double tolerance) {
  for (Track& track : tracks_) {
    if (track.experiment.key.layout != Layout::contiguous) continue;
    std::vector<const Cell*> cells;
    for (const auto& [size, cell] : track.cells) {
      if (cell.visits >= 2) cells.push_back(&cell);
    }
    for (std::size_t i = 1; i + 1 < cells.size(); ++i) {
      const Point& below = cells[i - 1]->point;
      const Point& middle = cells[i]->point;
      const Point& above = cells[i + 1]->point;
      // A point between slow ones would cost more than it tells.
      if (above.timing.seconds > track.experiment.limits.allowance) continue;
      const int visits = std::min({cells[i - 1]->visits, cells[i]->visits, cells[i + 1]->visits});
      if (!is_bend(below, middle, above, track.experiment.core && visits >= 3 ? tolerance : plain_step))
        continue;
      add_point(track, between(below.bytes, middle.bytes));
      add_point(track, between(middle.bytes, above.bytes));
    }
  }
}

std::optional<Bytes> Sweep::inside_leap(const Track& track) {
  const auto found = std::adjacent_find(track.cells.begin(), track.cells.end(), [&](auto& low, auto& high) {
    const Point& above = high.second.point;
    return std::min(low.second.visits, high.second.visits) >= 2 && is_leap(low.second.point, above) &&
           above.timing.seconds <= track.experiment.limits.allowance &&
           has_room_for(track, between(low.first, high.first));
  });
  if (found == track.cells.end()) return std::nullopt;
  return between(found->first, std::next(found)->first);
}

void Sweep::close_in_on_leaps(Seconds deadline) {
  for (Track& track : tracks_) {
    if (track.experiment.key.layout != Layout::contiguous) continue;
    for (auto size = inside_leap(track); size && now() < deadline; size = inside_leap(track)) {
      add_point(track, *size);
      for (int i = 0; i < 2 && track.cells.contains(*size); ++i) try_visit(track, *size, false);
    }
  }
}

bool Sweep::needs_visit(const Track& track, const Cell& cell) const {
  StoppingRule rule = rules_.stopping;
  rule.allowance = track.experiment.limits.allowance;
  return cell.visits < 2 || !rule.settled(cell.samples);
}

// A late second point has only to give a slope, so a large one is moved towards the first, and ends the
// series.
Bytes Sweep::bring_nearer(Track& track, Bytes size) {
  const Bytes nearer = 4 * track.cells.begin()->first;
  const auto rest = std::next(track.cells.begin());
  if (size <= std::max(nearer, MiB) ||
      std::any_of(rest, track.cells.end(), [](const auto& one) { return one.second.visits > 0; })) {
    return size;
  }
  track.cells.erase(rest, track.cells.end());
  track.cells[nearer].point.bytes = nearer;
  return nearer;
}

bool Sweep::round(Seconds deadline) {
  struct Stop {
    int visits;
    Bytes size;
    Track* track;
  };
  std::vector<Stop> stops;
  for (Track& track : tracks_) {
    for (const auto& [size, cell] : track.cells) {
      if (!track.ended && needs_visit(track, cell)) stops.push_back({cell.visits, size, &track});
    }
  }
  // A deadline should cut off what matters least.
  std::stable_sort(stops.begin(), stops.end(), [](const Stop& a, const Stop& b) {
    return std::tuple{a.visits > 0, !a.track->experiment.core, a.size} <
           std::tuple{b.visits > 0, !b.track->experiment.core, b.size};
  });

  for (const Stop& stop : stops) {
    Track& track = *stop.track;
    if (track.ended || !track.cells.contains(stop.size)) continue;
    const bool late = now() > deadline;
    try_visit(track, late ? bring_nearer(track, stop.size) : stop.size, late);
    if (rules_.lap_share > 0 && !late && now() >= next_lap_) lap();
  }
  return !stops.empty();
}

void Sweep::try_visit(Track& track, Bytes size, bool late) {
  try {
    visit(track, size, late);
  } catch (const Exception& error) {
    // What was measured below this size still holds, unless the bytes were wrong.
    const bool wrong_bytes = dynamic_cast<const WrongBytes*>(&error) != nullptr;
    track.cells.erase(wrong_bytes ? track.cells.begin() : track.cells.find(size), track.cells.end());
    track.ended = track.cells.empty();
    report(track, error, wrong_bytes);
  }
}

void Sweep::report(const Track& track, const Exception& error, bool wrong_bytes) {
  failures_.push_back({track.experiment.key, error.what(), wrong_bytes});
  observer_.failed(failures_.back());
}

void Sweep::Cell::record(const Observation& seen) {
  samples.push_back(seen.sample);
  releases.push_back(seen.release);
  point.timing = summarise(samples);
  point.samples = static_cast<int>(samples.size());
}

void Sweep::lap() {
  const Seconds start = now();
  std::vector<std::pair<Bytes, Track*>> stops;
  for (Track& track : tracks_) {
    for (const auto& [size, cell] : track.cells) {
      if (track.laps && cell.visits > 0 && cell.point.timing.seconds < longest_lapped)
        stops.emplace_back(size, &track);
    }
  }
  // Rivals side by side, so that they meet the same moments.
  std::stable_sort(stops.begin(), stops.end(),
                   [](const auto& a, const auto& b) { return a.first < b.first; });
  for (const auto& [size, track] : stops) {
    if (!track->laps) continue;
    try {
      Cell& cell = track->cells.at(size);
      const Runner run = track->experiment.open(cell.point);
      for (int i = 1 + further_warm_ups(cell.point.timing.seconds); i > 0; --i) run(false);
      cell.record(run(false));
      cell.lapped = true;
      ++cell.visits;
    } catch (const Exception& error) {
      // The point has been measured and checked, so it stands.
      track->laps = false;
      report(*track, error, false);
    }
  }
  next_lap_ = start + std::max((now() - start) / rules_.lap_share, shortest_lap_interval);
}

void Sweep::choose_setting(const Experiment& experiment, Cell& cell, const Cell* below, Seconds expected,
                           bool late) const {
  Point& point = cell.point;
  // A point that is put between two others is to describe their curve, not to start another.
  const bool added = !std::binary_search(experiment.sizes.begin(), experiment.sizes.end(), point.bytes);
  const bool inherits =
      below && (late || added || expected > (experiment.core ? rules_.longest_tuned : needs_warming));
  point.chunk_bytes = inherits && experiment.core ? below->point.chunk_bytes
                                                  : first_guess_at_chunk(point.bytes, experiment.key.threads);
  if (point.bytes < least_size_tuned) return;
  // The first race starts from streaming, which is never far off.
  const Routine safe = cpu_has(Routine::streaming) ? Routine::streaming : Routine::memcpy;
  point.routine = below && below->point.bytes >= least_size_tuned ? below->point.routine : safe;
  if (inherits) return;
  const Seconds trial = experiment.open(point)(false).sample.wall;
  // A series' second point has no trend to go by, and may take a thousand times as long as its first.
  if (below && !experiment.core && trial > rules_.longest_tuned) return;
  point = tune(experiment, point, experiment.core && expected < needs_warming ? rules_.tuning_samples : 2);
}

Seconds Sweep::expected_of_new(const Track& track, Place place) {
  const auto known = std::distance(track.cells.begin(), place);
  if (known == 0) return {};
  const Point& below = std::prev(place)->second.point;
  // Once time has begun to grow with size, it is taken to grow in proportion.
  const bool growing =
      known > 1 && below.timing.seconds > std::prev(place, 2)->second.point.timing.seconds * 1.25;
  return below.timing.seconds * (growing ? as_number(place->first) / as_number(below.bytes) : 1);
}

void Sweep::visit(Track& track, Bytes size, bool late) {
  const Experiment& experiment = track.experiment;
  const auto place = track.cells.find(size);
  Cell& cell = place->second;
  const bool first = cell.visits == 0;
  if (late && !first) return;

  const Seconds expected = first ? expected_of_new(track, place) : cell.point.timing.seconds;
  if (first && std::distance(track.cells.begin(), place) >= 2) {
    const bool extends =
        std::none_of(place, track.cells.end(), [](const auto& one) { return one.second.visits > 0; });
    if (extends ? expected > (late ? very_quick : experiment.limits.longest) : late) {
      track.cells.erase(place, extends ? track.cells.end() : std::next(place));
      return;
    }
  }

  observer_.visiting(experiment.key, size);
  if (first && experiment.key.term == Term::transfer && uses_staging(experiment.key.strategy)) {
    choose_setting(experiment, cell, place == track.cells.begin() ? nullptr : &std::prev(place)->second,
                   expected, late);
  }
  const Runner run = experiment.open(cell.point);
  // The first run of each point checks the bytes.
  const bool warms = expected < needs_warming;
  if (warms) run(first);
  for (int i = further_warm_ups(expected); i > 0; --i) run(false);
  const Seconds end = now() + burst_time;
  // A burst would give its moment more weight than a lap's.
  const int wanted = cell.lapped ? 1 : burst_samples;
  for (int i = 0; i < wanted && (i == 0 || now() < end); ++i) cell.record(run(first && !warms && i == 0));
  ++cell.visits;
}

std::vector<Series> Sweep::series() const {
  std::vector<Series> all;
  for (const Track& track : tracks_) {
    Series main{track.experiment.key};
    Series release{track.experiment.key};
    release.key.term = Term::release;
    for (const auto& [size, cell] : track.cells) {
      if (cell.samples.empty()) continue;
      main.curve.insert(cell.point);
      release.curve.insert({size, summarise(cell.releases), cell.point.samples});
    }
    if (main.curve.empty()) continue;
    main.curve = with_honest_spread(main.curve);
    release.curve = with_honest_spread(release.curve);
    all.push_back(std::move(main));
    if (track.experiment.key.term == Term::allocate) all.push_back(std::move(release));
  }
  return all;
}

}  // namespace copyplan
