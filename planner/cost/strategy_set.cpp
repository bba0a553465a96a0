#include "planner/cost/strategy_set.hpp"

#include <algorithm>

#include <fmt/core.h>

#include "planner/cost/eligibility.hpp"
#include "planner/cost/setting_builder.hpp"
#include "planner/model/curve_summary.hpp"

namespace copyplan {
namespace {

template <class Value>
void sort_without_repeats(std::vector<Value>& values) {
  std::sort(values.begin(), values.end());
  values.erase(std::unique(values.begin(), values.end()), values.end());
}

std::vector<int> measured_threads(const Profile& profile, Strategy strategy) {
  std::vector<int> counts;
  for (const Series& series : profile.series) {
    if (series.key.term == Term::transfer && series.key.strategy == strategy)
      counts.push_back(series.key.threads);
  }
  sort_without_repeats(counts);
  // One count that no series has leads to a report of the missing series.
  if (counts.empty()) counts.push_back(1);
  return counts;
}

std::vector<Choice> choices_for(Strategy strategy, const Profile& profile, const PlanRequest& request) {
  std::vector<Choice> choices;
  for (const int threads :
       uses_staging(strategy) ? measured_threads(profile, measured_as(strategy)) : std::vector{0}) {
    const Choice plain{.strategy = strategy, .threads = threads};
    choices.push_back(plain);
    if (strategy.allocation == Allocation::pinned && request.memory == Memory::any) {
      choices.push_back(plain);
      choices.back().allocator = Allocator::huge_pages;
    }
  }
  if (request.goal == Goal::cpu && (strategy == pinned_copy || strategy == registered_copy)) {
    for (Choice choice : std::vector<Choice>{choices}) {
      choice.wait = Wait::block;
      choices.push_back(choice);
    }
  }
  return choices;
}

// Adds the strategy as a eligible, or as ruled out.
void enter(Strategy strategy, const Profile& profile, const Policy& policy, const PlanRequest& request,
           StrategySet& strategies) {
  if (std::string objection = objection_to(strategy, profile, policy, request); !objection.empty()) {
    strategies.ruled_out.push_back({strategy, std::move(objection)});
    return;
  }
  const Allocation allocation = strategy.allocation;
  const bool locked = allocation == Allocation::registered || allocation == Allocation::pinned ||
                      allocation == Allocation::write_combined;
  Eligible eligible{.strategy = strategy,
                    .pins_buffer = locked && request.memory != Memory::pinned,
                    .ring_bytes = uses_staging(strategy) ? profile.ring_bytes : 0};
  const auto most_threads = thread_limit(policy, request);
  std::optional<SeriesKey> missing;
  bool over_limit = false;
  for (const Choice& choice : choices_for(strategy, profile, request)) {
    if (most_threads && choice.threads > *most_threads) {
      // It is the limit that rules it out, not the profile, if more threads have all their series.
      StrategySet unused;
      over_limit =
          over_limit || (eligible.settings.empty() && SettingBuilder{profile, request, choice}.build(unused));
      continue;
    }
    SettingBuilder builder{profile, request, choice};
    if (auto setting = builder.build(strategies)) eligible.settings.push_back(std::move(*setting));
    if (!missing) missing = builder.missing();
  }

  if (!eligible.settings.empty()) {
    strategies.eligible.push_back(std::move(eligible));
  } else if (over_limit || !missing) {
    strategies.ruled_out.push_back(
        {strategy, fmt::format("it was measured only with more threads than the limit of {}",
                               most_threads.value_or(0))});
  } else if (const Unavailable* source = profile.why_unavailable(missing->strategy)) {
    strategies.ruled_out.push_back({strategy, fmt::format("its cost is taken from {}, which is unavailable",
                                                          name_of(source->strategy))});
  } else {
    strategies.ruled_out.push_back(
        {strategy, fmt::format("the profile lacks the curve \"{}\": re-probe", describe(*missing))});
    strategies.unmeasured.push_back(strategy);
  }
}

}  // namespace

StrategySet strategies_for(const Profile& profile, const Policy& policy, const PlanRequest& request,
                           Form form) {
  StrategySet strategies;
  for (const CatalogueEntry& entry : catalogue()) {
    if (bears_on(entry, profile.device.api, request, form))
      enter(entry.strategy, profile, policy, request, strategies);
  }
  sort_without_repeats(strategies.curves);
  sort_without_repeats(strategies.widths);
  return strategies;
}

std::vector<Direction> legs_of(Direction direction) {
  if (direction == Direction::roundtrip) return {Direction::h2d, Direction::d2h};
  return {direction};
}

}  // namespace copyplan
