#include "planner/model/curve.hpp"

#include <algorithm>

namespace copyplan {
namespace {

auto first_not_below(auto& points, Bytes size) {
  return std::ranges::lower_bound(points, size, {}, &Point::bytes);
}

double ratio(Bytes a, Bytes b) { return static_cast<double>(a) / static_cast<double>(b); }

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
  const Point& below = *(above - 1);
  const double share = ratio(size - below.bytes, above->bytes - below.bytes);
  return below.timing * (1 - share) + above->timing * share;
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

}  // namespace copyplan
