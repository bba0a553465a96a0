#include "planner/model/curve_doubt.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

namespace copyplan {
namespace {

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

}  // namespace

double spread_of(const Timing& timing) {
  return std::max(mismatch(timing.low, timing.seconds), mismatch(timing.high, timing.seconds));
}

double doubt_at(const Curve& curve, Bytes size) {
  const Points points = curve.points();
  const auto above =
      static_cast<std::size_t>(std::ranges::lower_bound(points, size, {}, &Point::bytes) - points.begin());
  const double spread = spread_around(points, above);
  const double miss = miss_between(curve, above, size);
  return std::sqrt(spread * spread + miss * miss);
}

Timing widened(Timing timing, double doubt) {
  timing.low = std::min(timing.low, timing.seconds / (1 + doubt));
  timing.high = std::max(timing.high, timing.seconds * (1 + doubt));
  return timing;
}

}  // namespace copyplan
