#pragma once

#include <memory>
#include <span>
#include <vector>

#include "planner/model/plan.hpp"

namespace copyplan {

struct QuickAnswer {
  Choice choice;
  Seconds seconds{};
  Seconds warmup{};
  bool extrapolated = false;
};

// One question, prepared for every size: the request's own size is ignored. It is immutable, so threads may
// share it.
class Advisor {
 public:
  // Throws bad_input for a request that is invalid or rules out every strategy, and not_ready where the
  // profile lacks the curves.
  Advisor(std::shared_ptr<const ServedProfile> served, const PlanRequest& request);

  // Throws bad_input for a size that does not fit the request's rows, or that no strategy can move within the
  // pin budget.
  TransferPlan plan(Bytes size) const;

  // The best of plan(size), from a table: no allocation, lock or system call. It takes any size: a pitch
  // grows to the width where it must. Where plan would find no strategy, this gives the usual one and a time
  // of zero.
  QuickAnswer choose(Bytes size) const noexcept;

  // From 1 byte up, without gaps; they stop short only where the request leaves no strategy. For rows they
  // hold for widths that are a whole number of words, and TransferPlan::range tells of any other width.
  std::span<const Range> ranges() const;

 private:
  struct Prepared;
  std::shared_ptr<const Prepared> prepared_;
};

// Every strategy that applies to the request, each at its best setting, cheapest first, with no regard to
// ties. Far cheaper than an Advisor for one size. Empty if none applies. Throws bad_input if it is invalid.
std::vector<CostedChoice> cost_candidates(const ServedProfile& served, const PlanRequest& request);

// What a choice becomes in a burst of uploads. A profile times each copy by itself, but in a burst the
// threads are awake and the ring stays in the shared cache, so demoting stores gain at once, by about a
// fifth.
Choice in_burst(Choice choice, const PlanRequest& request, Bytes size);

// An Advisor's ranges. Empty where the profile or the policy leaves no strategy.
std::vector<Range> winners(const std::shared_ptr<const ServedProfile>& served, const PlanRequest& request);

}  // namespace copyplan
