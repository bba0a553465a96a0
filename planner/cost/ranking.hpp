#pragma once

#include <algorithm>
#include <cmath>
#include <optional>
#include <span>
#include <vector>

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

// Noise is taken to be at least the first share, since steady samples in one probe say little about the
// next. The second share bounds what a tie can cost the caller.
inline constexpr double least_noise = 0.015;
inline constexpr double most_noise = 0.04;

// Small copies scatter by a tenth. A gain within that is no reason to start threads and pin a ring, unless it
// is large enough to repay them within this many transfers.
inline constexpr double most_noise_against_warmup = 0.15;
inline constexpr double most_transfers_to_repay = 10'000;

inline double half_width(const Timing& timing) { return (timing.high - timing.low) / (2 * timing.seconds); }

// Whether `candidate` loses to `rival` by no more than so many times their noise.
inline bool within_noise(const CostedChoice& candidate, const CostedChoice& rival, Goal goal,
                         double times = 1) {
  const double loss = score_of(candidate, goal) - score_of(rival, goal);
  const double scale = times * goal_time(rival.timing, goal);
  if (loss <= least_noise * scale) return true;
  const bool repays = loss * most_transfers_to_repay >= (rival.warmup - candidate.warmup).count();
  if (loss >
      std::max(most_noise * times, repays ? 0 : most_noise_against_warmup) * goal_time(rival.timing, goal))
    return false;
  const double own = half_width(candidate.timing);
  const double other = half_width(rival.timing);
  return loss <= std::sqrt(own * own + other * other) * scale;
}

// These take at least one cost, in the catalogue's order. The winner is the first within noise of the
// cheapest.
inline const Cost& cheapest_of(std::span<const Cost> costs, Goal goal) {
  return *std::ranges::min_element(costs, {},
                                   [&](const Cost& cost) { return score_of(cost.candidate, goal); });
}

inline const Cost& winner_of(std::span<const Cost> costs, Goal goal) {
  const Cost& cheapest = cheapest_of(costs, goal);
  return *std::find_if(costs.data(), &cheapest, [&](const Cost& cost) {
    return within_noise(cost.candidate, cheapest.candidate, goal);
  });
}

// No buffer is reused more often than this.
inline constexpr std::uint64_t most_reuse = 1'000'000'000;

// The least reuse at which a strategy with a dearer set-up than `best` wins.
inline std::optional<BreakEven> break_even_of(std::span<const Cost> costs, const CostedChoice& best,
                                              const PlanRequest& request) {
  const auto dearer = [&](const Cost& cost) { return cost.candidate.setup > best.setup; };
  if (request.reuse >= most_reuse || std::none_of(costs.begin(), costs.end(), dearer)) return std::nullopt;

  std::vector<Cost> reused{costs.begin(), costs.end()};
  const auto winner_at = [&](std::uint64_t reuse) -> const Cost& {
    for (Cost& cost : reused) cost.candidate.timing = amortised(cost.running, cost.setup, reuse);
    return winner_of(reused, request.goal);
  };
  if (!dearer(winner_at(most_reuse))) return std::nullopt;

  std::uint64_t below = request.reuse;
  std::uint64_t above = below + 1;
  while (!dearer(winner_at(above))) {
    below = above;
    above = std::min(above * 4, most_reuse);
  }
  above = first_where(below, above, [&](std::uint64_t reuse) { return dearer(winner_at(reuse)); });
  return BreakEven{above, winner_at(above).candidate};
}

}  // namespace copyplan
