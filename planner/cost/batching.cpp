#include "planner/cost/batching.hpp"

#include "planner/cost/usual_cost.hpp"

namespace copyplan {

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
