#include "planner/cost/cost_terms.hpp"

#include <algorithm>
#include <cmath>

#include "planner/model/profile.hpp"

namespace copyplan {
namespace {

// Keeps the spread and the CPU time in proportion.
Timing rescaled(const Timing& timing, Seconds seconds) {
  return timing.seconds > Seconds{} ? timing * (seconds / timing.seconds) : Timing{};
}

Timing blend(const Timing& from, const Timing& to, double share) { return from * (1 - share) + to * share; }

double width_of(const Extent& extent) {
  return static_cast<double>(extent.bytes) / static_cast<double>(extent.count);
}

auto first_as_wide(const std::vector<WidthCurves::AtWidth>& entries, double width) {
  return std::ranges::lower_bound(entries, width, {},
                                  [](auto entry) { return static_cast<double>(entry.width); });
}

Timing at_same_count(CurveReader& reader, const WidthCurves::AtWidth& entry, std::uint64_t count) {
  return reader.at(*entry.curve, std::min(count, max_bytes / entry.width) * entry.width);
}

}  // namespace

Timing excess_over(const Timing& whole, const Timing& part) {
  return whole.seconds > part.seconds ? rescaled(whole, whole.seconds - part.seconds) : Timing{};
}

Bytes bytes_read(Bytes size, double passes) {
  return passes >= 1 ? size : static_cast<Bytes>(std::ceil(static_cast<double>(size) * passes));
}

Timing PassCurves::at(CurveReader& reader, Bytes size, double passes) const {
  const Timing first = reader.at(*one, bytes_read(size, passes));
  if (passes <= 1) return first;
  reader.extrapolated = reader.extrapolated || passes > many_passes;
  return first + excess_over(reader.at(*many, size), first) * ((passes - 1) / (many_passes - 1));
}

// A time of the form a + count * b + bytes * c is linear in 1 / width at a fixed total, and in the width at a
// fixed count. The first reads each curve where it is best measured, but needs a total that holds a few of
// the wider rows.
Timing WidthCurves::at(CurveReader& reader, const Extent& extent) const {
  const double width = width_of(extent);
  const auto above = first_as_wide(entries, width);
  if (above == entries.end()) return reader.at(*entries.back().curve, extent.bytes);
  const auto wider = static_cast<double>(above->width);
  if (above == entries.begin() || wider == width) return at_same_count(reader, *above, extent.count);

  const AtWidth& below = *(above - 1);
  const auto narrower = static_cast<double>(below.width);
  if (extent.bytes < 2 * above->width) {
    return blend(at_same_count(reader, below, extent.count), at_same_count(reader, *above, extent.count),
                 (width - narrower) / (wider - narrower));
  }
  return blend(reader.at(*below.curve, extent.bytes), reader.at(*above->curve, extent.bytes),
               (1 / narrower - 1 / width) / (1 / narrower - 1 / wider));
}

const Curve& WidthCurves::nearest(const Extent& extent) const {
  const double width = width_of(extent);
  const auto above = first_as_wide(entries, width);
  if (above == entries.end()) return *entries.back().curve;
  if (above == entries.begin()) return *above->curve;
  const AtWidth& below = *(above - 1);
  const bool nearer_below =
      width * width < static_cast<double>(below.width) * static_cast<double>(above->width);
  return nearer_below ? *below.curve : *above->curve;
}

Timing ShapeCurves::at(CurveReader& reader, const Extent& extent) const {
  const Timing plain = base.at(reader, extent);
  Seconds total = plain.seconds;
  Timing cheapest = plain;
  Timing mixed = plain;  // For the spread and the CPU time, which follow the layout that dominates.
  const auto add_difference = [&](const WidthCurves& variant, double weight) {
    if (weight == 0 || !variant.reaches(extent)) return;
    const Timing varied = blend(plain, variant.at(reader, extent), weight);
    total += varied.seconds - plain.seconds;
    if (varied.seconds < cheapest.seconds) cheapest = varied;
    if (varied.seconds > mixed.seconds) mixed = varied;
  };
  add_difference(wide, extent.wide_share);
  add_difference(odd, extent.odd ? 1 : 0);
  add_difference(pitched, extent.device_gaps ? 1 : 0);
  return total <= cheapest.seconds ? cheapest : rescaled(mixed, total);
}

}  // namespace copyplan
