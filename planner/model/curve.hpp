#pragma once

#include <span>
#include <vector>

#include "planner/model/strategy.hpp"

namespace copyplan {

// A median wall time, the interval that a repeat should fall into, and the CPU time of all threads.
struct Timing {
  Seconds seconds{};
  Seconds low{};
  Seconds high{};
  Seconds cpu{};

  bool operator==(const Timing&) const = default;
  friend Timing operator+(const Timing& a, const Timing& b) {
    return {a.seconds + b.seconds, a.low + b.low, a.high + b.high, a.cpu + b.cpu};
  }
  friend Timing operator*(const Timing& a, double factor) {
    return {a.seconds * factor, a.low * factor, a.high * factor, a.cpu * factor};
  }
};

struct Point {
  Bytes bytes = 0;
  Timing timing;
  int samples = 0;
  Bytes chunk_bytes = 0;  // With routine, the staging engine's best setting at this size; else zero.
  Routine routine = Routine::memcpy;
  bool operator==(const Point&) const = default;
};

inline Timing interpolate(const Point& below, const Point& above, Bytes size) {
  const double share =
      static_cast<double>(size - below.bytes) / static_cast<double>(above.bytes - below.bytes);
  return below.timing * (1 - share) + above.timing * share;
}

// Time against size: straight between measured points, level below the first, and beyond the last at the
// rate of the curve's tail.
class Curve {
 public:
  // Replaces a point of the same size.
  void insert(const Point& point);

  std::span<const Point> points() const { return points_; }
  bool empty() const { return points_.empty(); }

  // These need at least one point.
  Timing at(Bytes size) const;
  const Point& nearest(Bytes size) const;  // By ratio.
  bool covers(Bytes size) const { return size <= points_.back().bytes; }

  bool operator==(const Curve&) const = default;

 private:
  Timing beyond(Bytes size) const;

  std::vector<Point> points_;
};

// By bisection, where the test is taken to fail at `below` and to hold at `above`.
template <class Test>
std::uint64_t first_where(std::uint64_t below, std::uint64_t above, Test holds) {
  while (above - below > 1) {
    const std::uint64_t middle = below + (above - below) / 2;
    (holds(middle) ? above : below) = middle;
  }
  return above;
}

// An uncertainty says how far a time may be off: 0.25 means a factor of 1.25 either way.

// The farther end of the interval. It counts both ways, since a point that was measured while the host was
// quick has only slower samples, and the other way round.
double spread_of(const Timing& timing);

// From the spread of the points around this size, and from how far they lie off a straight line.
double uncertainty_at(const Curve& curve, Bytes size);

// With an interval of at least that uncertainty.
Timing widened(Timing timing, double uncertainty);

struct CurveSummary {
  Seconds fixed_overhead{};  // What the smallest sizes cost.
  double peak_bytes_per_second = 0;
  Bytes half_peak_bytes = 0;  // The size from which half of the peak rate is reached.
};

// The curve needs at least one point.
CurveSummary summarise(const Curve& curve);

}  // namespace copyplan
