#pragma once

#include <optional>
#include <string>
#include <vector>

#include "planner/model/plan.hpp"

namespace copyplan::cli {

// Repeats all that was assumed: the exact size if there is one, the way, the memory, the shape and the
// limits.
void print_request(const PlanRequest& request, const Device& device);

// The size at which a rectangle's rows fill both pitches. Unset if it has none, or no payload is that large.
std::optional<Bytes> size_without_gaps(const PlanRequest& request);

// "from 700 KB up", "below 64 KiB", "from 1 MiB to 4 MiB", "at every size" or "until the rows fill their
// pitch".
std::string describe_range(const Range& range, const PlanRequest& request);

// Prints nothing if there are none.
void print_notes(const std::vector<std::string>& notes);

}  // namespace copyplan::cli
