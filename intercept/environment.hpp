#pragma once

#include <climits>
#include <cstdlib>

#include "base/error.hpp"
#include "base/parse.hpp"
#include "base/words.hpp"
#include "planner/model/profile.hpp"
#include "planner/model/request.hpp"

// The settings of `run`, as the command checks them and libcopyplan-reroute reads them.
namespace copyplan::intercept {

struct RunLimits {
  Policy policy;
  Goal goal = Goal::time;
};

// Throws if a variable is malformed: a limit that cannot be read must not be taken for no limit.
inline RunLimits limits_from_environment() {
  const auto read = [](const char* name, auto use) {
    try {
      if (const char* const value = secure_getenv(name); value && *value) use(value);
    } catch (const Exception& error) {
      throw Exception{Failure::bad_input, std::string{name} + ": " + error.what()};
    }
  };
  constexpr Bytes most_pinned = 128 * MiB;
  RunLimits limits{{.pin_budget = most_pinned}};
  read("COPYPLAN_THREADS", [&](const char* value) {
    limits.policy.max_threads = static_cast<int>(std::min<std::uint64_t>(parse_count(value), INT_MAX));
  });
  read("COPYPLAN_PIN_BUDGET",
       [&](const char* value) { limits.policy.pin_budget = std::min(parse_budget(value), most_pinned); });
  read("COPYPLAN_GOAL", [&](const char* value) { limits.goal = parse_named<Goal>("goal", value); });
  return limits;
}

}  // namespace copyplan::intercept
