#pragma once

#include <optional>

#include "planner/cost/usual_cost.hpp"
#include "planner/model/plan.hpp"

namespace copyplan::cli {

// What to do, what it costs and saves, and what would change the answer.
void print_advice(const TransferPlan& plan, const Profile& profile, const std::optional<Batching>& batching);

}  // namespace copyplan::cli
