#pragma once

#include "trace/findings/portion.hpp"
#include "trace/findings/prices.hpp"

// What `copyplan run` would save, by the rules of intercept/ and of the mover.
namespace copyplan::trace {

// Of one group, before the set-up is paid.
struct RunGain {
  Seconds saved{};
  Seconds best_call{};  // The most that one call saves.
  Seconds warmup{};     // To pin a ring and start the threads.

  RunGain& operator+=(const RunGain& other);
};

// Without a profile: whether most of these copies would be staged on trial.
bool run_would_try(const Group& group);

// `calls` are those that nothing keeps `run` from, and `copy` is one of them.
RunGain run_gain(const Prices& prices, const PlanRequest& copy, const Portion& calls);

// The part of a device's gains that is left once each of its processes has set staging up.
double share_after_setup(const RunGain& gain, std::size_t processes);

}  // namespace copyplan::trace
