#pragma once

#include <algorithm>
#include <cmath>
#include <ostream>
#include <string>
#include <vector>

#include <doctest/doctest.h>

#include "base/error.hpp"
#include "made_up/devices.hpp"
#include "planner/advisor.hpp"

namespace copyplan {

inline std::ostream& operator<<(std::ostream& out, Strategy strategy) { return out << name_of(strategy); }

using Served = std::shared_ptr<const ServedProfile>;

inline Served made_up_device(std::string_view name = "discrete") {
  return made_up::serve(made_up::profile_of(made_up::traits_named(name)));
}

inline TransferPlan plan_for(const Served& served, const PlanRequest& request) {
  return Advisor{served, request}.plan(request.bytes);
}

inline doctest::Approx about(Seconds time, double tolerance = 1e-6) {
  return doctest::Approx{time.count()}.epsilon(tolerance).scale(0);
}

inline bool says(std::string_view text, std::string_view part) {
  return text.find(part) != std::string_view::npos;
}

inline bool any_says(const std::vector<std::string>& texts, std::string_view part) {
  return std::any_of(texts.begin(), texts.end(), [&](const std::string& text) { return says(text, part); });
}

// The message of the Error that `action` must throw.
template <class Action>
std::string refusal_of(const Action& action, Failure failure = Failure::bad_input) {
  try {
    action();
  } catch (const Exception& error) {
    CHECK(error.failure() == failure);
    return error.what();
  }
  FAIL_CHECK("nothing was thrown");
  return {};
}

inline CostedChoice candidate_in(const TransferPlan& plan, Strategy strategy) {
  if (plan.best.choice.strategy == strategy) return plan.best;
  for (const CostedChoice& candidate : plan.alternatives) {
    if (candidate.choice.strategy == strategy) return candidate;
  }
  FAIL("the plan lacks ", strategy);
  return {};
}

// Empty if it is not ruled out.
inline std::string reason_against(const TransferPlan& plan, Strategy strategy) {
  for (const RuledOut& ruled_out : plan.ruled_out) {
    if (ruled_out.strategy == strategy) return ruled_out.reason;
  }
  return {};
}

}  // namespace copyplan
