#include "planner/model/curve.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

namespace copyplan {
namespace {

auto first_not_below(auto& points, Bytes size) {
  return std::ranges::lower_bound(points, size, {}, &Point::bytes);
}

double ratio(Bytes a, Bytes b) { return static_cast<double>(a) / static_cast<double>(b); }

using Points = std::span<const Point>;

constexpr double unbounded = std::numeric_limits<double>::infinity();

// Releasing a buffer may take no measurable time, and of that no ratio can be taken.
double mismatch(Seconds a, Seconds b) {
  return std::min(a, b) > Seconds{} ? std::max(a, b) / std::min(a, b) - 1 : 0;
}

// The two points on each side were measured at other moments, so together they saw more of the host's changes
// of pace. The median keeps one disturbed point from widening its neighbours.
double spread_around(Points points, std::size_t above) {
  std::array<double, 4> spreads{};
  std::size_t count = 0;
  for (std::size_t i = std::max<std::size_t>(above, 2) - 2; i < std::min(above + 2, points.size()); ++i)
    spreads[count++] = spread_of(points[i].timing);
  std::ranges::sort(spreads, std::greater{});
  return (spreads[(count - 1) / 2] + spreads[count / 2]) / 2;
}

// How far the line through `far` and `near` passes from `target`.
double miss_of_line(const Point& far, const Point& near, const Point& target) {
  const auto distance = [&](const Point& to) {
    return static_cast<double>(to.bytes) - static_cast<double>(far.bytes);
  };
  const Seconds on_line =
      far.timing.seconds + (near.timing.seconds - far.timing.seconds) * (distance(target) / distance(near));
  return on_line > Seconds{} ? mismatch(on_line, target.timing.seconds) : unbounded;
}

// With a step between two points, neither side's line reaches the other side; with a step beside them, one
// does. The time still lies between theirs.
double miss_between(const Curve& curve, std::size_t above, Bytes size) {
  const Points points = curve.points();
  if (above == 0 || above == points.size() || points[above].bytes == size || points.size() < 3) return 0;
  const Seconds time = curve.at(size).seconds;
  const double to_either_end = std::max(mismatch(time, points[above - 1].timing.seconds),
                                        mismatch(time, points[above].timing.seconds));
  const double from_below =
      above >= 2 ? miss_of_line(points[above - 2], points[above - 1], points[above]) : unbounded;
  const double from_above = above + 1 < points.size()
                                ? miss_of_line(points[above + 1], points[above], points[above - 1])
                                : unbounded;
  return std::min({from_below, from_above, to_either_end});
}

double rate_at(const Curve& curve, Bytes size) {
  const Seconds time = curve.at(size).seconds;
  return time > Seconds{} ? static_cast<double>(size) / time.count() : 0;
}

// The time at no bytes, on the line from the first point to one that takes clearly longer. The first point
// alone would overstate it for a series that starts at a large size.
Seconds intercept_of(std::span<const Point> points) {
  const Point& first = points.front();
  const auto later = std::find_if(points.begin() + 1, points.end(), [&](const Point& point) {
    return point.timing.seconds > 2 * first.timing.seconds;
  });
  if (later == points.end()) return first.timing.seconds;
  const Seconds per_byte =
      (later->timing.seconds - first.timing.seconds) / static_cast<double>(later->bytes - first.bytes);
  return std::max(Seconds{}, first.timing.seconds - per_byte * static_cast<double>(first.bytes));
}

}  // namespace

void Curve::insert(const Point& point) {
  const auto place = first_not_below(points_, point.bytes);
  if (place != points_.end() && place->bytes == point.bytes) {
    *place = point;
  } else {
    points_.insert(place, point);
  }
}

Timing Curve::at(Bytes size) const {
  const auto above = first_not_below(points_, size);
  if (above == points_.end()) return beyond(size);
  if (above == points_.begin()) return above->timing;
  return interpolate(*(above - 1), *above, size);
}

const Point& Curve::nearest(Bytes size) const {
  const auto above = first_not_below(points_, size);
  if (above == points_.end()) return points_.back();
  if (above == points_.begin()) return *above;
  const Point& below = *(above - 1);
  return ratio(size, below.bytes) < ratio(above->bytes, size) ? below : *above;
}

Timing Curve::beyond(Bytes size) const {
  const Point& last = points_.back();
  // The slope is taken over a factor of four or more, since that between close points is mostly noise.
  auto anchor = first_not_below(points_, last.bytes / 4 + 1);
  if (anchor != points_.begin()) --anchor;

  // The share of the last time that grows with size. A step in the tail must not make that exceed the whole,
  // and noise must not make it vanish.
  double growing = 1;
  if (anchor->bytes < last.bytes && last.timing.seconds > Seconds{}) {
    const double rise = 1 - anchor->timing.seconds / last.timing.seconds;
    growing = std::clamp(rise * ratio(last.bytes, last.bytes - anchor->bytes), 0.05, 1.0);
  }
  return last.timing * (1 + growing * (ratio(size, last.bytes) - 1));
}

double spread_of(const Timing& timing) {
  return std::max(mismatch(timing.low, timing.seconds), mismatch(timing.high, timing.seconds));
}

double uncertainty_at(const Curve& curve, Bytes size) {
  const Points points = curve.points();
  const auto above =
      static_cast<std::size_t>(std::ranges::lower_bound(points, size, {}, &Point::bytes) - points.begin());
  const double spread = spread_around(points, above);
  const double miss = miss_between(curve, above, size);
  return std::sqrt(spread * spread + miss * miss);
}

Timing widened(Timing timing, double uncertainty) {
  timing.low = std::min(timing.low, timing.seconds / (1 + uncertainty));
  timing.high = std::max(timing.high, timing.seconds * (1 + uncertainty));
  return timing;
}

CurveSummary summarise(const Curve& curve) {
  CurveSummary summary{.fixed_overhead = intercept_of(curve.points())};
  for (const Point& point : curve.points())
    summary.peak_bytes_per_second = std::max(summary.peak_bytes_per_second, rate_at(curve, point.bytes));
  const auto reaches_half = [&](Bytes size) {
    return 2 * rate_at(curve, size) >= summary.peak_bytes_per_second;
  };
  Bytes below = 0;
  Bytes above = 0;
  for (const Point& point : curve.points()) {
    above = point.bytes;
    if (reaches_half(above)) break;
    below = above;
  }
  summary.half_peak_bytes = first_where(below, above, reaches_half);
  return summary;
}

}  // namespace copyplan
