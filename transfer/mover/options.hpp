#pragma once

#include <algorithm>
#include <optional>

#include "planner/model/profile.hpp"
#include "planner/model/request.hpp"

namespace copyplan {

// What a mover's owner asks of it, whatever the profile.
struct MoverOptions {
  Policy limits;
  Policy until_profile;  // The admin's limits, for as long as no profile brings them.
  Goal goal = Goal::time;
  // It stands in for a program's calls. So it registers none of that program's memory and loads no kernel,
  // both of which can wait for streams that the program's call would not. Nor does it leave advice on that
  // memory.
  bool guest = false;
  bool forced = false;  // Stage whatever can be, gain or no gain.

  Policy policy_for(const ServedProfile* served) const {
    Policy policy = served ? served->policy : until_profile;
    const auto cap = [](auto& value, const auto& most) {
      if (most) value = std::min(*most, value.value_or(*most));
    };
    cap(policy.max_threads, limits.max_threads);
    cap(policy.pin_budget, limits.pin_budget);
    policy.forbidden.insert(policy.forbidden.end(), limits.forbidden.begin(), limits.forbidden.end());
    return policy;
  }
};

}  // namespace copyplan
