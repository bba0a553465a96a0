#pragma once

#include <string>

#include "planner/model/profile.hpp"

namespace copyplan {

struct CurveSummary {
  Seconds fixed_overhead{};  // What the smallest sizes cost.
  double peak_bytes_per_second = 0;
  Bytes peak_at_bytes = 0;
  Bytes half_peak_bytes = 0;  // The size from which half of the peak rate is reached.
};

// The curve needs at least one point.
CurveSummary summarise(const Curve& curve);

// Such as "pageable/staged h2d, 8 threads, fresh memory" or "allocate pinned, huge_pages".
std::string describe(const SeriesKey& key);

}  // namespace copyplan
