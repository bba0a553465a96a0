#pragma once

#include <algorithm>
#include <optional>

#include "planner/model/profile.hpp"
#include "planner/model/request.hpp"

namespace copyplan {

// What a mover's owner asks of it, whatever the profile.
struct MoverOptions {
  std::optional<int> max_threads;
  std::optional<Bytes> pin_budget;
  Goal goal = Goal::time;
  // It stands in for a program's calls. So it registers none of that program's memory and loads no kernel,
  // both of which can wait for streams that the program's call would not. Nor does it leave advice on that
  // memory.
  bool guest = false;
  // A daemon hands out the admin's limits with a profile, so nothing is staged until there is one.
  bool awaits_policy = false;
  bool forced = false;  // Stage whatever can be, gain or no gain.

  Policy tighten(Policy policy) const {
    if (max_threads) policy.max_threads = std::min(*max_threads, policy.max_threads.value_or(*max_threads));
    if (pin_budget) policy.pin_budget = std::min(*pin_budget, policy.pin_budget.value_or(*pin_budget));
    return policy;
  }
};

}  // namespace copyplan
