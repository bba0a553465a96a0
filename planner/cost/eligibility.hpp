#pragma once

#include <optional>
#include <string>

#include "planner/cost/strategy_set.hpp"

namespace copyplan {

// Whether a strategy has any bearing on such a request. One that has none is not even listed as ruled out.
bool bears_on(const CatalogueEntry& entry, Api api, const PlanRequest& request, Form form);

// Why it may not be advised at any size, or empty.
std::string objection_to(Strategy strategy, const Profile& profile, const Policy& policy,
                         const PlanRequest& request);

// The strategy whose transfer series time this one: itself, unless the two differ only in their set-up.
Strategy measured_as(Strategy strategy);

// The tighter of the request's limit and the admin's.
std::optional<int> thread_limit(const Policy& policy, const PlanRequest& request);
std::optional<Bytes> pin_limit(const Policy& policy, const PlanRequest& request);

}  // namespace copyplan
