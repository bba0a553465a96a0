#include "probes/sweep/curve_shape.hpp"

#include <algorithm>

namespace copyplan {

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

bool is_leap(const Point& below, const Point& above) {
  // Time that grows this much faster than the size means that the driver has changed its path. NVIDIA's
  // OpenCL, for one, pins up to about 1 MiB from a pool, and more at a hundred times the cost.
  constexpr double least_leap = 3;
  return above.timing.seconds / below.timing.seconds >
         least_leap * static_cast<double>(above.bytes) / static_cast<double>(below.bytes);
}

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

}  // namespace copyplan
