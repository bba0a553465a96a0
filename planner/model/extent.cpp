#include "planner/model/extent.hpp"

#include <algorithm>
#include <cmath>

#include "planner/model/profile.hpp"

namespace copyplan {
namespace {

constexpr Bytes smallest_page = 4 * KiB;

double wide_share_of(Bytes width, Bytes gap) {
  if (gap <= width) return 0;
  const auto base = static_cast<double>(width);
  return std::min(1.0, std::log(static_cast<double>(gap) / base) / std::log1p(wide_row_gap / base));
}

}  // namespace

Bytes word_for(Bytes width) { return width > 16 ? 16 : 4; }

Widths widths_at(const PlanRequest& request, Bytes size) {
  const Bytes width = request.rows ? size / *request.rows : 0;
  return width % word_for(width) != 0 ? Widths::odd : Widths::aligned;
}

Extent extent_of(const PlanRequest& request, Bytes size, Widths widths) {
  const std::uint64_t count = request.rows.value_or(request.pieces.value_or(1));
  const Bytes bytes = std::max(size, count);
  Extent extent{.bytes = bytes,
                .count = count,
                .contiguous = count == 1,
                .host_span = bytes,
                .host_touched = bytes,
                .device_span = bytes};
  if (!request.rows || count == 1) return extent;

  const Bytes width = bytes / count;
  const Bytes host_gap = std::max(request.pitch.value_or(0), width) - width;
  const Bytes device_gap = std::max(request.device_pitch.value_or(0), width) - width;
  extent.contiguous = host_gap == 0 && device_gap == 0;
  extent.host_span += (count - 1) * host_gap;
  extent.host_touched += (count - 1) * std::min(host_gap, smallest_page);
  extent.device_span += (count - 1) * device_gap;
  extent.wide_share = wide_share_of(width, host_gap);
  extent.odd = widths == Widths::odd || (host_gap > 0 && (width + host_gap) % word_for(width) != 0) ||
               (device_gap > 0 && (width + device_gap) % word_for(width) != 0);
  extent.device_gaps = device_gap > 0;
  return extent;
}

}  // namespace copyplan
