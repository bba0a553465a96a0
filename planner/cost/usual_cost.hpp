#pragma once

#include <optional>

#include "planner/model/plan.hpp"

namespace copyplan {

// What a program that takes no advice does: the vendor's plain call on the memory that it has. A plan need
// not hold it, since the request may exclude it.
Strategy usual_strategy(const PlanRequest& request);

// The request without its limits and goals: what a program does, as opposed to what it should be advised.
PlanRequest without_limits(PlanRequest request);

// Unset if the profile lacks its curves, or the strategy cannot serve the request.
std::optional<CostedChoice> cost_as(const Profile& profile, const PlanRequest& request, Strategy strategy);

// The cost of usual_strategy, or unset as for cost_as.
std::optional<CostedChoice> usual_cost(const Profile& profile, const PlanRequest& request);

// What laying a request's pieces side by side, and moving them in one transfer, would save.
struct Batching {
  std::uint64_t pieces = 0;
  Seconds call_each{};     // By the vendor's plain call for each piece.
  Seconds one_transfer{};  // By one such call for all.

  Seconds saved() const { return call_each - one_transfer; }
};

// Unset unless the request has several pieces and the profile has both curves.
std::optional<Batching> batching_of(const ServedProfile& served, const PlanRequest& request);

}  // namespace copyplan
