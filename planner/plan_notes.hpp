#pragma once

#include <string>
#include <vector>

#include "planner/cost/strategy_set.hpp"

namespace copyplan {

// What a reader should know about the profile and the device, whatever the size.
std::vector<std::string> standing_notes(const ServedProfile& served, const PlanRequest& request,
                                        const StrategySet& strategies);

// Adds what is particular to the plan's size.
void add_size_notes(TransferPlan& plan, const Extent& extent);

// Empty unless the far node was measured to be slower.
std::string numa_note(const Profile& profile);

// On who else wants the link: the other direction, or other devices.
void add_link_notes(TransferPlan& plan, const Readings& readings);

}  // namespace copyplan
