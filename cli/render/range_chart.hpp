#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <vector>

#include "planner/model/plan.hpp"

namespace copyplan::cli {

// Ranges as bars on one logarithmic axis of size.
struct RangeChart {
  std::string axis;               // Each label starts at the cell of its size.
  std::vector<std::string> bars;  // One for each range; even the narrowest range gets a cell.
};

RangeChart draw_ranges(std::span<const Range> ranges, std::size_t most_cells);

}  // namespace copyplan::cli
