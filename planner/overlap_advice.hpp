#pragma once

#include <string>
#include <vector>

#include "planner/cost/cost_model.hpp"

namespace copyplan {

// The measurement beside a kernel that is most like this strategy, or null.
const Overlap* overlap_for(const Readings& readings, Strategy strategy, Direction direction);

// The request has a compute time. The overhead is that of one more copy call.
OverlapAdvice advise_overlap(const Cost& best, const PlanRequest& request, Seconds call_overhead);

// What else was measured: profiling queues, rectangles, and both directions at once.
std::vector<std::string> overlap_notes(const Readings& readings, Direction direction);

// Of a pinned upload beside a pinned download. Null if that was not measured.
const Overlap* opposite_copies_in(const Readings& readings);

}  // namespace copyplan
