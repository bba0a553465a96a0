#include "probes/sweep/sweep.hpp"

#include <algorithm>
#include <cmath>

#include "probes/sweep/refinement.hpp"
#include "transfer/staging/engine.hpp"

namespace copyplan {
namespace {

constexpr Bytes least_size_tuned = 64 * KiB;
constexpr Seconds very_quick{100e-6};
// A visit takes samples until it has this many, or has lasted so long.
constexpr int burst_samples = 3;
constexpr Seconds burst_time{300e-6};
constexpr Seconds longest_resampled{200e-6};
constexpr Seconds shortest_resampling_interval{0.5};
// A contiguous copy or allocation takes about the same time up to the first size, and shows its rate by the
// second.
constexpr Bytes level_up_to = 4 * KiB;
constexpr Bytes shows_rate = MiB;

double as_number(Bytes size) { return static_cast<double>(size); }

// The most that time should grow from one size to the other, jumps aside.
double growth_between(const SeriesKey& key, Bytes from, Bytes to) {
  const Bytes least = key.layout == Layout::contiguous ? level_up_to : 0;
  return as_number(std::max(to, least)) / as_number(std::max(from, least));
}

// Zero for rows and pieces, whose second point shows the cost of each.
Bytes size_to_reach(const Experiment& experiment) {
  const auto beyond = std::ranges::upper_bound(experiment.sizes, shows_rate);
  const bool has_one = experiment.key.layout == Layout::contiguous && beyond != experiment.sizes.begin();
  return has_one ? *std::prev(beyond) : 0;
}

Bytes between(Bytes low, Bytes high) {
  const auto middle = static_cast<Bytes>(std::sqrt(as_number(low) * as_number(high)));
  return middle < 4 * KiB ? middle : middle / 256 * 256;
}

}  // namespace

void Sweep::add(Experiment experiment) {
  SeriesState& series = series_.emplace_back(SeriesState{std::move(experiment)});
  for (const Bytes size : series.experiment.sizes) series.points[size].point.bytes = size;
}

bool Sweep::has_room_for(const SeriesState& series, Bytes size) {
  const auto above = series.points.lower_bound(size);
  if (above == series.points.begin() || above == series.points.end()) return false;
  // Closer points would tell apart only noise.
  constexpr double least_step = 1.04;
  return as_number(above->first) >= as_number(size) * least_step &&
         as_number(size) >= as_number(std::prev(above)->first) * least_step;
}

void Sweep::add_point(SeriesState& series, Bytes size) {
  if (has_room_for(series, size)) series.points[size].point.bytes = size;
}

void Sweep::add_point(const SeriesKey& key, Bytes size) {
  for (SeriesState& series : series_) {
    if (series.experiment.key == key) add_point(series, size);
  }
}

void Sweep::add_points_at_bends(double tolerance) {
  for (SeriesState& series : series_) {
    if (series.experiment.key.layout != Layout::contiguous) continue;
    std::vector<const PointState*> points;
    for (const auto& [size, state] : series.points) {
      if (state.visits >= 2) points.push_back(&state);
    }
    for (std::size_t i = 1; i + 1 < points.size(); ++i) {
      const Point& below = points[i - 1]->point;
      const Point& middle = points[i]->point;
      const Point& above = points[i + 1]->point;
      // A point between slow ones would cost more than it tells.
      if (above.timing.seconds > series.experiment.limits.allowance) continue;
      const int visits = std::min({points[i - 1]->visits, points[i]->visits, points[i + 1]->visits});
      if (!is_bend(below, middle, above, series.experiment.core && visits >= 3 ? tolerance : certain_bend))
        continue;
      add_point(series, between(below.bytes, middle.bytes));
      add_point(series, between(middle.bytes, above.bytes));
    }
  }
}

std::optional<Bytes> Sweep::size_inside_jump(const SeriesState& series) {
  const auto found =
      std::adjacent_find(series.points.begin(), series.points.end(), [&](auto& low, auto& high) {
        const Point& above = high.second.point;
        return std::min(low.second.visits, high.second.visits) >= 2 && is_jump(low.second.point, above) &&
               above.timing.seconds <= series.experiment.limits.allowance &&
               has_room_for(series, between(low.first, high.first));
      });
  if (found == series.points.end()) return std::nullopt;
  return between(found->first, std::next(found)->first);
}

void Sweep::bisect_jumps(Seconds deadline) {
  for (SeriesState& series : series_) {
    if (series.experiment.key.layout != Layout::contiguous) continue;
    for (auto size = size_inside_jump(series); size && now() < deadline; size = size_inside_jump(series)) {
      add_point(series, *size);
      for (int i = 0; i < 2 && series.points.contains(*size); ++i) try_visit(series, *size, false);
    }
  }
}

bool Sweep::needs_visit(const SeriesState& series, const PointState& state) const {
  StoppingRule rule = rules_.stopping;
  rule.allowance = series.experiment.limits.allowance;
  return state.visits < 2 || !rule.settled(state.samples);
}

// Past the deadline, a series' second point is needed only for a slope. So a large one is replaced by one
// near the first, and the series ends there.
Bytes Sweep::shrink_second_point(SeriesState& series, Bytes size) {
  const Bytes nearer = 4 * series.points.begin()->first;
  const auto rest = std::next(series.points.begin());
  if (size <= std::max(nearer, MiB) ||
      std::any_of(rest, series.points.end(), [](const auto& one) { return one.second.visits > 0; })) {
    return size;
  }
  series.points.erase(rest, series.points.end());
  series.points[nearer].point.bytes = nearer;
  return nearer;
}

bool Sweep::round(Seconds deadline) {
  struct DuePoint {
    int visits;
    Bytes size;
    SeriesState* series;
  };
  std::vector<DuePoint> due;
  for (SeriesState& series : series_) {
    for (const auto& [size, state] : series.points) {
      if (needs_visit(series, state)) due.push_back({state.visits, size, &series});
    }
  }
  // A deadline should cut off what matters least.
  std::ranges::stable_sort(due, {}, [](const DuePoint& next) {
    return std::tuple{next.visits > 0, !next.series->experiment.core, next.size};
  });

  for (const DuePoint& next : due) {
    SeriesState& series = *next.series;
    if (!series.points.contains(next.size)) continue;
    const bool late = now() > deadline;
    try_visit(series, late ? shrink_second_point(series, next.size) : next.size, late);
    if (rules_.resampling_share > 0 && !late && now() >= next_resampling_) resample();
  }
  return !due.empty();
}

void Sweep::try_visit(SeriesState& series, Bytes size, bool late) {
  try {
    visit(series, size, late);
  } catch (const Exception& error) {
    // What was measured below this size still holds, unless the bytes were wrong.
    const bool wrong_bytes = dynamic_cast<const WrongBytes*>(&error) != nullptr;
    series.points.erase(wrong_bytes ? series.points.begin() : series.points.find(size), series.points.end());
    report(series, error, wrong_bytes);
  }
}

void Sweep::report(const SeriesState& series, const Exception& error, bool wrong_bytes) {
  failures_.push_back({series.experiment.key, error.what(), wrong_bytes});
  observer_.failed(failures_.back());
}

void Sweep::PointState::record(const Observation& seen) {
  samples.push_back(seen.sample);
  releases.push_back(seen.release);
  point.timing = summarise(samples);
  point.samples = static_cast<int>(samples.size());
}

void Sweep::resample() {
  const Seconds start = now();
  std::vector<std::pair<Bytes, SeriesState*>> due;
  for (SeriesState& series : series_) {
    for (const auto& [size, state] : series.points) {
      if (series.resamples && state.visits > 0 && state.point.timing.seconds < longest_resampled)
        due.emplace_back(size, &series);
    }
  }
  // Competing strategies side by side, so that they meet the same moments.
  std::ranges::stable_sort(due, {}, [](const auto& next) { return next.first; });
  for (const auto& [size, series] : due) {
    if (!series->resamples) continue;
    try {
      PointState& state = series->points.at(size);
      const Runner run = series->experiment.open(state.point);
      for (int i = 1 + further_warm_ups(state.point.timing.seconds); i > 0; --i) run(false);
      state.record(run(false));
      state.resampled = true;
      ++state.visits;
    } catch (const Exception& error) {
      // The point has been measured and checked, so it stands.
      series->resamples = false;
      report(*series, error, false);
    }
  }
  next_resampling_ =
      start + std::max((now() - start) / rules_.resampling_share, shortest_resampling_interval);
}

void Sweep::choose_setting(const Experiment& experiment, PointState& state, const PointState* below,
                           Seconds expected, bool late) const {
  Point& point = state.point;
  // A point that was added between two others keeps the setting of the one below, so that it lies on their
  // curve.
  const bool added = !std::binary_search(experiment.sizes.begin(), experiment.sizes.end(), point.bytes);
  const bool inherits =
      below && (late || added || expected > (experiment.core ? rules_.longest_tuned : warm_up_below));
  point.chunk_bytes = inherits && experiment.core ? below->point.chunk_bytes
                                                  : first_guess_at_chunk(point.bytes, experiment.key.threads);
  if (point.bytes < least_size_tuned) return;
  // The first tuning starts from streaming, which is never far off.
  const Routine safe = cpu_has(Routine::streaming) ? Routine::streaming : Routine::memcpy;
  point.routine = below && below->point.bytes >= least_size_tuned ? below->point.routine : safe;
  if (inherits) return;
  const Seconds trial = experiment.open(point)(false).sample.wall;
  // A series' second point has no trend to go by, and may take a thousand times as long as its first.
  if (below && !experiment.core && trial > rules_.longest_tuned) return;
  point = tune(experiment, point, experiment.core && expected < warm_up_below ? rules_.tuning_samples : 2);
}

Seconds Sweep::expected_of_new(const SeriesState& series, PointIterator place) {
  const auto known = std::distance(series.points.begin(), place);
  if (known == 0) return {};
  const Point& below = std::prev(place)->second.point;
  if (known == 1) return below.timing.seconds;
  // Once time has begun to grow with size, it is taken to grow in proportion.
  const SeriesKey& key = series.experiment.key;
  const Point& further = std::prev(place, 2)->second.point;
  const bool growing = growth_between(key, further.bytes, below.bytes) > 1 &&
                       below.timing.seconds > further.timing.seconds * 1.25;
  return below.timing.seconds * (growing ? growth_between(key, below.bytes, place->first) : 1);
}

// The next size is judged by this one, and a late point gets no second visit. So a sample that includes
// another process's time slice must not stand alone.
int Sweep::least_first_samples(const SeriesState& series, PointIterator place, bool late) {
  if (place == series.points.begin()) return 1;
  const Point& below = std::prev(place)->second.point;
  const Seconds most =
      below.timing.seconds * growth_between(series.experiment.key, below.bytes, place->first);
  if (place->second.point.timing.seconds > 2 * most) return 3;
  return late && place->first == size_to_reach(series.experiment) ? 2 : 1;
}

bool Sweep::drop_if_too_slow(SeriesState& series, PointIterator place, Seconds expected, bool late) {
  if (std::distance(series.points.cbegin(), place) < 2) return false;
  const bool extends =
      std::none_of(place, series.points.cend(), [](const auto& one) { return one.second.visits > 0; });
  // A late series skips ahead to that size. From a few bytes, a gigabyte would be extrapolated to hours.
  const Bytes size = place->first;
  const Bytes target = late ? size_to_reach(series.experiment) : 0;
  const Seconds longest = late && size != target ? very_quick : series.experiment.limits.longest;
  if (extends ? expected <= longest : !late) return false;
  series.cut_short = series.cut_short || (extends && size <= target);
  series.points.erase(place, extends && size >= target ? series.points.end() : std::next(place));
  return true;
}

void Sweep::visit(SeriesState& series, Bytes size, bool late) {
  const Experiment& experiment = series.experiment;
  const auto place = series.points.find(size);
  PointState& state = place->second;
  const bool first = state.visits == 0;
  if (late && !first) return;

  const Seconds expected = first ? expected_of_new(series, place) : state.point.timing.seconds;
  if (first && drop_if_too_slow(series, place, expected, late)) return;

  observer_.visiting(experiment.key, size);
  if (first && moves_data(experiment.key.term) && uses_staging(experiment.key.strategy)) {
    choose_setting(experiment, state, place == series.points.begin() ? nullptr : &std::prev(place)->second,
                   expected, late);
  }
  const Runner run = experiment.open(state.point);
  // The first run of each point checks the bytes.
  const bool warms = expected < warm_up_below;
  if (warms) run(first);
  for (int i = further_warm_ups(expected); i > 0; --i) run(false);
  const Seconds end = now() + burst_time;
  // Resampling takes one sample at a time, so several samples from this one moment would outweigh those.
  const int wanted = state.resampled ? 1 : burst_samples;
  for (int i = 0; i < wanted && (i == 0 || now() < end); ++i) state.record(run(first && !warms && i == 0));
  while (first && state.point.samples < least_first_samples(series, place, late)) state.record(run(false));
  ++state.visits;
}

bool Sweep::was_cut_short(const SeriesKey& key) const {
  return std::ranges::any_of(
      series_, [&](const SeriesState& series) { return series.experiment.key == key && series.cut_short; });
}

std::vector<Series> Sweep::series() const {
  std::vector<Series> all;
  for (const SeriesState& series : series_) {
    Series main{series.experiment.key};
    Series release{series.experiment.key};
    release.key.term = Term::release;
    for (const auto& [size, state] : series.points) {
      if (state.samples.empty()) continue;
      main.curve.insert(state.point);
      release.curve.insert({size, summarise(state.releases), state.point.samples});
    }
    if (main.curve.empty()) continue;
    main.curve = with_borrowed_spread(main.curve);
    release.curve = with_borrowed_spread(release.curve);
    all.push_back(std::move(main));
    if (series.experiment.key.term == Term::allocate) all.push_back(std::move(release));
  }
  return all;
}

}  // namespace copyplan
