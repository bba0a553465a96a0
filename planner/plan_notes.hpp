#pragma once

#include <string>
#include <vector>

#include "planner/cost/cost_model.hpp"

namespace copyplan {

// What a reader should know about the profile and the device, whatever the size.
std::vector<std::string> standing_notes(const ServedProfile& served, const PlanRequest& request,
                                        const StrategySet& strategies);

// Adds what is particular to the plan's size.
void add_size_notes(TransferPlan& plan, const Extent& extent);

// A mapped file cannot be registered, so one that is uploaded often is better kept in a buffer. The model is
// that of the same request for any memory.
void add_file_note(TransferPlan& plan, const CostModel& in_own_buffer, const Extent& extent);

// Empty unless the far node was measured to be slower.
std::string numa_note(const Profile& profile);

// On who else wants the link: the other direction, or other devices.
void add_link_notes(TransferPlan& plan, const Readings& readings);

// The measurement beside a kernel that is most like this strategy, or null.
const Overlap* overlap_for(const Readings& readings, Strategy strategy, Direction direction);

// The request has a compute time. The overhead is that of one more copy call.
OverlapAdvice advise_overlap(const Cost& best, const PlanRequest& request, Seconds call_overhead);

// What else was measured: profiling queues, rectangles, and both directions at once.
std::vector<std::string> overlap_notes(const Readings& readings, Direction direction);

// Of a pinned upload beside a pinned download. Null if that was not measured.
const Overlap* opposite_copies_in(const Readings& readings);

}  // namespace copyplan
