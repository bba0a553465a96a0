#include "planner/model/curve_summary.hpp"

#include <algorithm>
#include <vector>

#include <fmt/core.h>

#include "base/text.hpp"

namespace copyplan {
namespace {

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

CurveSummary summarise(const Curve& curve) {
  CurveSummary summary{.fixed_overhead = intercept_of(curve.points())};
  for (const Point& point : curve.points()) {
    const double rate = rate_at(curve, point.bytes);
    if (rate > summary.peak_bytes_per_second) {
      summary.peak_bytes_per_second = rate;
      summary.peak_at_bytes = point.bytes;
    }
  }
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

std::string describe(const SeriesKey& key) {
  std::string text;
  if (moves_data(key.term)) {
    text = fmt::format("{} {}", name_of(key.strategy), name_of(key.direction));
    if (key.term == Term::copy_and_read) text += " and a read";
  } else {
    text = fmt::format("{} {}", name_of(key.term),
                       key.term == Term::warmup ? name_of(key.strategy) : name_of(key.strategy.allocation));
  }
  if (key.layout != Layout::contiguous) {
    text += fmt::format(", {}", name_of(key.layout));
    if (key.piece_bytes > 0) text += " of " + format_size(key.piece_bytes);
  }
  if (key.threads > 0) text += fmt::format(", {} thread{}", key.threads, key.threads == 1 ? "" : "s");
  if (key.memory != Memory::pageable) text += fmt::format(", {} memory", name_of(key.memory));
  if (key.passes > 0) text += fmt::format(", {} pass{}", key.passes, key.passes == 1 ? "" : "es");
  if (key.allocator != Allocator::driver) text += fmt::format(", {}", name_of(key.allocator));
  if (key.wait == Wait::block) text += ", blocking wait";
  return text;
}

}  // namespace copyplan
