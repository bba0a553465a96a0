#pragma once

#include <algorithm>
#include <cmath>
#include <vector>

#include "planner/model/curve.hpp"
#include "planner/model/profile.hpp"
#include "planner/model/request.hpp"

// The terms that costs are added up from. Their curves belong to a profile.
namespace copyplan {

// Reads curves, and remembers whether it ever had to go beyond what was measured.
struct CurveReader {
  bool widens = false;  // Each interval, by the curve's uncertainty at that size.
  bool extrapolated = false;

  Timing at(const Curve& curve, Bytes size) {
    extrapolated = extrapolated || !curve.covers(size);
    return widens ? widened(curve.at(size), uncertainty_at(curve, size)) : curve.at(size);
  }
};

// Keeps the spread and the CPU time in proportion.
inline Timing rescaled(const Timing& timing, Seconds seconds) {
  return timing.seconds > Seconds{} ? timing * (seconds / timing.seconds) : Timing{};
}

// The share of `whole` by which it exceeds `part`, or zero.
inline Timing excess_over(const Timing& whole, const Timing& part) {
  return whole.seconds > part.seconds ? rescaled(whole, whole.seconds - part.seconds) : Timing{};
}

// The bytes that a share of a pass reads: all of them from one pass up.
inline Bytes bytes_read(Bytes size, double passes) {
  return passes >= 1 ? size : static_cast<Bytes>(std::ceil(static_cast<double>(size) * passes));
}

// Work measured for one pass and for many_passes.
struct PassCurves {
  const Curve* one = nullptr;
  const Curve* many = nullptr;  // Needed only above one pass.

  // Linear in the passes from one up; below one, a whole pass over that share of the bytes.
  Timing at(CurveReader& reader, Bytes size, double passes) const {
    const Timing first = reader.at(*one, bytes_read(size, passes));
    if (passes <= 1) return first;
    reader.extrapolated = reader.extrapolated || passes > many_passes;
    return first + excess_over(reader.at(*many, size), first) * ((passes - 1) / (many_passes - 1));
  }
};

// A transfer that was measured once more, to see what the CPU's cache changes, and only at sizes where it
// can.
struct CacheCurves {
  const Curve* with_cache = nullptr;
  const Curve* cold = nullptr;  // The plain series of the same thread count, which may not be the setting's.

  bool covers(Bytes size) const { return with_cache != nullptr && with_cache->covers(size); }
};

inline Timing blend(const Timing& from, const Timing& to, double share) {
  return from * (1 - share) + to * share;
}

inline double width_of(const Extent& extent) {
  return static_cast<double>(extent.bytes) / static_cast<double>(extent.count);
}

// One layout of one strategy, measured at several widths.
struct WidthCurves {
  struct AtWidth {
    Bytes width;
    const Curve* curve;
  };
  std::vector<AtWidth> entries;  // By rising width.

  bool reaches(const Extent& extent) const {
    return !entries.empty() && extent.bytes / extent.count <= entries.back().width;
  }

  // This and `nearest` need an entry.
  // A time of the form a + count * b + bytes * c is linear in 1 / width at a fixed total, and in the width at
  // a fixed count. The first reads each curve where it is best measured, but needs a total that holds a few
  // of the wider rows.
  Timing at(CurveReader& reader, const Extent& extent) const {
    const double width = width_of(extent);
    const auto above = first_as_wide(width);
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

  const Curve& nearest(const Extent& extent) const {
    const double width = width_of(extent);
    const auto above = first_as_wide(width);
    if (above == entries.end()) return *entries.back().curve;
    if (above == entries.begin()) return *above->curve;
    const AtWidth& below = *(above - 1);
    const bool nearer_below =
        width * width < static_cast<double>(below.width) * static_cast<double>(above->width);
    return nearer_below ? *below.curve : *above->curve;
  }

 private:
  std::vector<AtWidth>::const_iterator first_as_wide(double width) const {
    return std::ranges::lower_bound(entries, width, {},
                                    [](auto entry) { return static_cast<double>(entry.width); });
  }

  static Timing at_same_count(CurveReader& reader, const AtWidth& entry, std::uint64_t count) {
    return reader.at(*entry.curve, std::min(count, max_bytes / entry.width) * entry.width);
  }
};

// Rows or pieces. Pieces have only a base.
struct ShapeCurves {
  WidthCurves base;
  WidthCurves wide;
  WidthCurves odd;
  WidthCurves pitched;

  Timing at(CurveReader& reader, const Extent& extent) const {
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
};

}  // namespace copyplan
