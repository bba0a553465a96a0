#pragma once

#include <algorithm>
#include <optional>
#include <span>

#include "planner/cost/cost_model.hpp"

namespace copyplan {

// A point of very few samples shows hardly any spread, so every interval is at least this wide on each side.
inline constexpr double least_half_width = 0.01;

inline Timing amortised(const Timing& running, const Timing& setup, std::uint64_t reuse) {
  Timing total = running + setup * (1 / static_cast<double>(reuse));
  total.low = std::min(total.low, total.seconds * (1 - least_half_width));
  total.high = std::max(total.high, total.seconds * (1 + least_half_width));
  return total;
}

// The time that the goal is about, which noise is a share of.
inline double goal_time(const Timing& timing, Goal goal) {
  return (goal == Goal::cpu ? timing.cpu : timing.seconds).count();
}

// Lower is better. The compute time is left out, being the same for all.
inline double score_of(const CostedChoice& candidate, Goal goal) {
  return goal_time(candidate.timing, goal) - (goal == Goal::cpu ? 0 : candidate.hidden.count());
}

// Whether `candidate` loses to `rival` by no more than so many times their noise.
bool within_noise(const CostedChoice& candidate, const CostedChoice& rival, Goal goal, double times = 1);

// These take at least one cost, in the catalogue's order. The winner is the first within noise of the
// cheapest.
const Cost& cheapest_of(std::span<const Cost> costs, Goal goal);
const Cost& winner_of(std::span<const Cost> costs, Goal goal);

// The least reuse at which a strategy with a dearer set-up than `best` wins.
std::optional<BreakEven> break_even_of(std::span<const Cost> costs, const CostedChoice& best,
                                       const PlanRequest& request);

}  // namespace copyplan
