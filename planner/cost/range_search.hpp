#pragma once

#include <span>
#include <vector>

#include "planner/cost/cost_model.hpp"

namespace copyplan {

// Sizes close enough that no winner hides between two: the model's knots, and a few in each octave.
std::vector<Bytes> size_grid(const CostModel& model);

// The winner of each size, without flicker. Sizes at which every strategy is ruled out are in no range.
std::vector<Range> find_ranges(const CostModel& model, Widths widths, std::span<const Bytes> grid);

}  // namespace copyplan
