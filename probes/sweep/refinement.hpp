#pragma once

#include <algorithm>
#include <cmath>

#include "planner/advisor.hpp"
#include "probes/sweep/sweep.hpp"

namespace copyplan {

// A point that lies this far off its neighbours' line is a bend, however few its samples.
inline constexpr double certain_bend = 0.6;

// Whether the line through its neighbours misses the middle point.
inline bool is_bend(const Point& below, const Point& middle, const Point& above, double tolerance) {
  const Timing predicted = interpolate(below, above, middle.bytes);
  const Timing& found = middle.timing;
  const double miss = std::max(predicted.seconds / found.seconds, found.seconds / predicted.seconds) - 1;
  const bool beyond_noise = predicted.high < found.low || predicted.low > found.high;
  return miss > certain_bend || (miss > tolerance && beyond_noise);
}

// Whether time grows far faster than size, as where an allocator stops taking blocks from its pool.
inline bool is_jump(const Point& below, const Point& above) {
  // Time that grows this much faster than the size means that the driver has changed its path. NVIDIA's
  // OpenCL, for one, pins up to about 1 MiB from a pool, and more at a hundred times the cost.
  constexpr double least_jump = 3;
  return above.timing.seconds / below.timing.seconds >
         least_jump * static_cast<double>(above.bytes) / static_cast<double>(below.bytes);
}

// A few samples that happen to agree say little of the next. Such a point gets at least the spread of the
// nearest one that has enough.
inline Curve with_borrowed_spread(const Curve& curve) {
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

inline std::vector<PlanRequest> common_questions() {
  std::vector<PlanRequest> questions;
  for (const Direction direction : both_directions) {
    for (const std::uint64_t reuse : {1, 4, 100}) {
      questions.push_back({.direction = direction, .reuse = reuse});
    }
    questions.push_back({.direction = direction, .exclude = {pageable_staged}});
    questions.push_back({.direction = direction, .memory = Memory::any, .reuse = 100});
  }
  return questions;
}

inline void add_points_of_rivals(Sweep& sweep, const ServedProfile& served, PlanRequest request,
                                 const Range& below, const Range& above) {
  request.bytes = above.from_bytes;
  const Bytes size = request.bytes < 4 * KiB ? request.bytes : request.bytes / 256 * 256;
  for (const CostedChoice& candidate : cost_candidates(served, request)) {
    const Choice& choice = candidate.choice;
    if (choice.strategy != below.strategy && choice.strategy != above.strategy) continue;
    sweep.add_point({.strategy = choice.strategy, .direction = request.direction, .threads = choice.threads},
                    size);
    if (candidate.setup > Seconds{}) {
      SeriesKey key{.term = Term::allocate, .strategy = choice.strategy, .allocator = choice.allocator};
      if (choice.strategy.allocation == Allocation::registered) key.memory = request.memory;
      sweep.add_point(key, size);
    }
  }
}

// Adds points at the sizes where the winner of a common question changes, to the curves of both rivals.
inline void add_points_at_crossovers(Sweep& sweep, const Profile& so_far) {
  const auto served = std::make_shared<const ServedProfile>(ServedProfile{so_far});
  for (const PlanRequest& question : common_questions()) {
    const auto ranges = winners(served, question);
    for (std::size_t i = 1; i < ranges.size(); ++i) {
      add_points_of_rivals(sweep, *served, question, ranges[i - 1], ranges[i]);
    }
  }
}

inline SeriesKey with_width(SeriesKey key, Bytes width) {
  key.piece_bytes = width;
  return key;
}

// At the largest count that all three have, where the cost of each piece shows best.
inline bool is_step(const Series& low, const Series& middle, const Series& high, double tolerance) {
  const auto count_of = [](const Series& one) {
    return one.curve.points().back().bytes / one.key.piece_bytes;
  };
  const Bytes count = std::min({count_of(low), count_of(middle), count_of(high)});
  const auto point_of = [&](const Series& one) {
    return Point{one.key.piece_bytes, one.curve.at(count * one.key.piece_bytes)};
  };
  const Timing predicted = interpolate(point_of(low), point_of(high), middle.key.piece_bytes);
  return std::abs(predicted.seconds / point_of(middle).timing.seconds - 1) > tolerance;
}

// The series of pieces to add, on both sides of each piece size whose neighbours miss it by more than
// `tolerance`: drivers switch paths at sizes of their own.
inline std::vector<SeriesKey> series_at_steps(const std::vector<Series>& so_far, double tolerance) {
  std::vector<const Series*> listed;
  for (const Series& one : so_far) {
    if (traits(one.key.strategy).pieces_only) listed.push_back(&one);
  }
  std::ranges::sort(listed, {}, [](const Series* one) {
    return std::tuple{find_entry(one->key.strategy), one->key.direction == Direction::d2h,
                      one->key.piece_bytes};
  });

  std::vector<SeriesKey> added;
  for (std::size_t i = 1; i + 1 < listed.size(); ++i) {
    const SeriesKey& key = listed[i]->key;
    const bool one_family = with_width(listed[i - 1]->key, 0) == with_width(listed[i + 1]->key, 0);
    if (!one_family || !is_step(*listed[i - 1], *listed[i], *listed[i + 1], tolerance)) continue;
    for (const Bytes other : {listed[i - 1]->key.piece_bytes, listed[i + 1]->key.piece_bytes}) {
      const Bytes width =
          static_cast<Bytes>(std::sqrt(static_cast<double>(other * key.piece_bytes))) / 16 * 16;
      const bool inside =
          width > std::min(other, key.piece_bytes) && width < std::max(other, key.piece_bytes);
      if (inside && std::ranges::count(added, with_width(key, width)) == 0)
        added.push_back(with_width(key, width));
    }
  }
  return added;
}

}  // namespace copyplan
