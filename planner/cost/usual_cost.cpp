#include "planner/cost/usual_cost.hpp"

#include "planner/cost/cost_model.hpp"

namespace copyplan {

Strategy usual_strategy(const PlanRequest& request) {
  const Allocation allocation = request.memory == Memory::pinned ? Allocation::pinned : Allocation::pageable;
  if (extent_of(request, request.bytes, Widths::aligned).contiguous) return {allocation, Transfer::copy};
  return {allocation, request.rows ? Transfer::rect : Transfer::loop};
}

PlanRequest as_practised(PlanRequest request) {
  request.compute.reset();
  request.threads.reset();
  request.pin_budget.reset();
  request.exclude.clear();
  request.goal = Goal::time;
  return request;
}

std::optional<CostedChoice> cost_as(const Profile& profile, const PlanRequest& request, Strategy strategy) {
  const CostModel model{profile, Policy{}, as_practised(request)};
  const Extent extent = extent_of(request, request.bytes, widths_at(request, request.bytes));
  for (const Eligible& eligible : model.strategies(extent).eligible) {
    if (eligible.strategy != strategy) continue;
    // The first setting is the vendor's own allocator and wait.
    return (uses_staging(strategy) ? model.best_cost_of(eligible, extent)
                                   : model.cost_of(eligible, eligible.settings.front(), extent))
        .candidate;
  }
  return std::nullopt;
}

std::optional<CostedChoice> usual_cost(const Profile& profile, const PlanRequest& request) {
  return cost_as(profile, request, usual_strategy(request));
}

}  // namespace copyplan
