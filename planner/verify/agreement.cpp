#include "planner/verify/agreement.hpp"

#include <algorithm>
#include <limits>

#include "planner/advisor.hpp"
#include "planner/cost/ranking.hpp"
#include "planner/verify/random_requests.hpp"

namespace copyplan {
namespace {

// Infinite if the plan does not hold the strategy.
double extra_cost_of(Strategy strategy, const TransferPlan& plan) {
  const Goal goal = plan.request.goal;
  for (const CostedChoice& other : plan.alternatives) {
    if (other.choice.strategy != strategy) continue;
    return (score_of(other, goal) - score_of(plan.best, goal)) / goal_time(plan.best.timing, goal);
  }
  return std::numeric_limits<double>::infinity();
}

}  // namespace

Agreement compare_advice(const ServedProfile& first, const ServedProfile& second, std::uint64_t seed,
                         int cases) {
  const auto earlier = std::make_shared<const ServedProfile>(first);
  const auto later = std::make_shared<const ServedProfile>(second);
  Agreement agreement;
  for (const PlanRequest& request : random_requests(second, seed, cases)) {
    if (cost_candidates(first, request).empty()) continue;
    ++agreement.cases;
    const Strategy advised = Advisor{earlier, request}.choose(request.bytes).choice.strategy;
    const TransferPlan plan = Advisor{later, request}.plan(request.bytes);
    if (advised == plan.best.choice.strategy) {
      ++agreement.same;
    } else if (const double extra = extra_cost_of(advised, plan); extra <= agreement_tolerance) {
      ++agreement.close;
    } else {
      agreement.disagreements.push_back({request, advised, plan.best.choice.strategy, extra});
    }
  }
  std::ranges::stable_sort(agreement.disagreements, std::greater{}, &Disagreement::extra_cost);
  return agreement;
}

}  // namespace copyplan
