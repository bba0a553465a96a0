#include "planner/cost/usual_cost.hpp"

#include "planner/cost/cost_model.hpp"

namespace copyplan {

Strategy usual_strategy(const PlanRequest& request) {
  const Allocation allocation = request.memory == Memory::pinned ? Allocation::pinned : Allocation::pageable;
  if (extent_of(request, request.bytes, Widths::aligned).contiguous) return {allocation, Transfer::copy};
  return {allocation, request.rows ? Transfer::rect : Transfer::loop};
}

PlanRequest without_limits(PlanRequest request) {
  request.compute.reset();
  request.threads.reset();
  request.pin_budget.reset();
  request.exclude.clear();
  request.goal = Goal::time;
  return request;
}

std::optional<CostedChoice> cost_as(const Profile& profile, const PlanRequest& request, Strategy strategy) {
  const CostModel model{profile, Policy{}, without_limits(request)};
  const Extent extent = extent_of(request, request.bytes, widths_at(request, request.bytes));
  for (const EligibleStrategy& option : model.strategies(extent).eligible) {
    if (option.strategy != strategy) continue;
    // The first setting is the vendor's own allocator and wait.
    Cost cost = uses_staging(strategy) ? model.best_cost_of(option, extent)
                                       : model.cost_of(option, option.settings.front(), extent);
    IntervalModel{profile}.widen(cost.candidate, model, *cost.setting, extent, request.reuse);
    return cost.candidate;
  }
  return std::nullopt;
}

std::optional<CostedChoice> usual_cost(const Profile& profile, const PlanRequest& request) {
  return cost_as(profile, request, usual_strategy(request));
}

std::optional<Batching> batching_of(const ServedProfile& served, const PlanRequest& request) {
  if (request.pieces.value_or(1) == 1) return std::nullopt;
  PlanRequest whole = request;
  whole.pieces.reset();
  const auto each = usual_cost(served.profile, request);
  const auto once = usual_cost(served.profile, whole);
  if (!each || !once) return std::nullopt;
  return Batching{*request.pieces, each->transfer, once->transfer};
}

}  // namespace copyplan
