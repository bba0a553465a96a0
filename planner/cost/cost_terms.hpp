#pragma once

#include <vector>

#include "planner/model/curve.hpp"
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

// The share of `whole` by which it exceeds `part`, or zero.
Timing excess_over(const Timing& whole, const Timing& part);

// The bytes that a share of a pass reads: all of them from one pass up.
Bytes bytes_read(Bytes size, double passes);

// Work measured for one pass and for many_passes.
struct PassCurves {
  const Curve* one = nullptr;
  const Curve* many = nullptr;  // Needed only above one pass.

  // Linear in the passes from one up; below one, a whole pass over that share of the bytes.
  Timing at(CurveReader& reader, Bytes size, double passes) const;
};

// A transfer that was measured once more, to see what the CPU's cache changes, and only at sizes where it
// can.
struct CacheCurves {
  const Curve* with_cache = nullptr;
  const Curve* cold = nullptr;  // The plain series of the same thread count, which may not be the setting's.

  bool covers(Bytes size) const { return with_cache != nullptr && with_cache->covers(size); }
};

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

  // These need an entry.
  Timing at(CurveReader& reader, const Extent& extent) const;
  const Curve& nearest(const Extent& extent) const;
};

// Rows or pieces. Pieces have only a base.
struct ShapeCurves {
  WidthCurves base;
  WidthCurves wide;
  WidthCurves odd;
  WidthCurves pitched;

  Timing at(CurveReader& reader, const Extent& extent) const;
};

}  // namespace copyplan
