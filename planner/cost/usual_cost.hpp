#pragma once

#include <optional>

#include "planner/model/plan.hpp"

namespace copyplan {

// What a program that takes no advice does: the vendor's plain call on the memory that it has. A plan need
// not hold it, since the request may exclude it.
Strategy usual_strategy(const Request& request);

// The request without its limits and goals: what a program does, as opposed to what it should be advised.
Request as_practised(Request request);

// Unset if the profile lacks its curves, or the strategy cannot serve the request.
std::optional<Candidate> cost_as(const Profile& profile, const Request& request, Strategy strategy);

// Of usual_strategy.
std::optional<Candidate> usual_cost(const Profile& profile, const Request& request);

}  // namespace copyplan
