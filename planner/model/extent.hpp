#pragma once

#include "planner/model/request.hpp"

namespace copyplan {

// A request's payload at one size. Its count of rows or pieces is fixed, and a pitch grows to the width where
// it must.
struct Extent {
  Bytes bytes = 0;
  std::uint64_t count = 1;
  bool contiguous = true;
  Bytes host_span = 0;     // From the first byte to the last: what is allocated or registered.
  Bytes host_touched = 0;  // The part of the span whose pages the copy touches.
  Bytes device_span = 0;
  double wide_share = 0;  // Where the host's gap lies from Layout::rows (0) to Layout::wide_rows (1).
  bool odd = false;       // Rows do not start and end on whole words.
  bool device_gaps = false;
};

// Copy engines and kernels move aligned words, so a width that is one byte off can be far slower. That is no
// function of size that ranges could describe, so it is told apart from the size.
enum class Widths { aligned, odd };
// The word of rows this wide: 16 bytes, or 4 for rows no wider than that.
Bytes word_for(Bytes width);
Widths widths_at(const PlanRequest& request, Bytes size);

Extent extent_of(const PlanRequest& request, Bytes size, Widths widths);

}  // namespace copyplan
