#include "planner/cost/strategy_set.hpp"

#include <algorithm>

#include <fmt/core.h>

#include "base/text.hpp"
#include "planner/model/profile.hpp"

namespace copyplan {
namespace {

// A strategy that does not apply to such a request is not even listed as ruled out.
bool applies_to(const CatalogueEntry& entry, const PlanRequest& request, Form form) {
  if (entry.role == Role::in_place && !request.gpu_passes) return false;
  if (entry.role == Role::rows && !request.rows) return false;
  if (entry.bursts_only && request.sync != Sync::last) return false;
  if (entry.download_only && request.direction == Direction::duplex) return false;
  if (entry.download_only && request.direction == Direction::h2d) return false;
  return entry.shaped() == (form == Form::shaped);
}

bool was_probed(Strategy strategy, const Profile& profile) {
  return profile.why_unavailable(strategy) != nullptr ||
         std::ranges::any_of(profile.series, [&](const Series& one) { return one.key.strategy == strategy; });
}

std::string_view reason_in_memory(const CatalogueEntry& entry, const PlanRequest& request) {
  const Allocation allocation = entry.strategy.allocation;
  if (entry.upload_only && request.direction != Direction::h2d)
    return "write-combined memory is for uploads only";
  if (request.memory == Memory::any) return {};
  if (request.memory == Memory::pinned)
    return allocation == Allocation::pinned ? "" : "the memory is pinned already";
  if (allocation == Allocation::registered && request.memory == Memory::file)
    return "a mapped file is usually read-only, and registering it fails";
  return entry.own_buffer ? "it needs a buffer of its own kind: see --memory any" : "";
}

const Unavailable* obstacle_on_device(const CatalogueEntry& entry, const Profile& profile,
                                      const Policy& policy) {
  if (const Unavailable* own = profile.why_unavailable(entry.strategy)) return own;
  if (const Unavailable* shared = profile.why_unavailable(entry.measured_as)) return shared;
  // The plain copy stands for its allocation, unless it was left out only because the admin forbids it.
  const Strategy plain{entry.strategy.allocation, Transfer::copy};
  return plain == pageable_copy || policy.forbids(plain) ? nullptr : profile.why_unavailable(plain);
}

// Why it may not be advised at any size, or empty.
std::string reason_against(const CatalogueEntry& entry, const Profile& profile, const Policy& policy,
                           const PlanRequest& request) {
  if (std::ranges::count(request.exclude, entry.strategy) > 0 ||
      (entry.needs_kernel && !request.kernel_may_copy) ||
      (entry.strategy.allocation == Allocation::registered && !request.may_register))
    return "excluded by the request";
  if (policy.forbids(entry.strategy)) return "forbidden by the admin's configuration";
  if (const auto memory = reason_in_memory(entry, request); !memory.empty()) return std::string{memory};
  const Unavailable* obstacle = obstacle_on_device(entry, profile, policy);
  if (obstacle == nullptr) return {};
  return (obstacle->failed ? "it failed in the probe: " : "unavailable: ") + printable(obstacle->reason);
}

std::vector<int> measured_threads(const Profile& profile, Strategy strategy) {
  std::vector<int> counts;
  for (const Series& series : profile.series) {
    if (moves_data(series.key.term) && series.key.strategy == strategy) counts.push_back(series.key.threads);
  }
  sort_without_repeats(counts);
  // One count that no series has leads to a report of the missing series.
  if (counts.empty()) counts.push_back(1);
  return counts;
}

std::vector<Choice> choices_for(const CatalogueEntry& entry, const Profile& profile,
                                const PlanRequest& request) {
  std::vector<Choice> choices;
  for (const Wait wait : {Wait::spin, Wait::block}) {
    if (wait == Wait::block && (request.goal != Goal::cpu || !entry.may_block || request.sync == Sync::last))
      continue;
    for (const int threads :
         entry.uses_ring ? measured_threads(profile, entry.measured_as) : std::vector{0}) {
      const Choice plain{.strategy = entry.strategy, .threads = threads, .wait = wait};
      choices.push_back(plain);
      if (entry.strategy.allocation == Allocation::pinned && request.memory == Memory::any)
        choices.emplace_back(plain).allocator = Allocator::huge_pages;
    }
  }
  return choices;
}

// Adds the strategy to the eligible ones, or returns why it is ruled out.
std::string try_adding(const CatalogueEntry& entry, const Profile& profile, const Policy& policy,
                       const PlanRequest& request, StrategySet& strategies) {
  if (std::string reason = reason_against(entry, profile, policy, request); !reason.empty()) return reason;
  EligibleStrategy option{.strategy = entry.strategy,
                          .pins_buffer = entry.page_locked && request.memory != Memory::pinned,
                          .own_pinned_bytes = entry.uses_ring ? profile.ring_bytes : entry.slot_bytes,
                          .largest_bytes = entry.largest_bytes};
  const auto most_threads = tighter(policy.max_threads, request.threads);
  std::optional<SeriesKey> missing;
  bool over_limit = false;
  for (const Choice& choice : choices_for(entry, profile, request)) {
    if (most_threads && choice.threads > *most_threads) {
      // It is the limit that rules it out, not the profile, if more threads have all their series.
      StrategySet unused;
      over_limit = over_limit || (option.settings.empty() && std::holds_alternative<Setting>(build_setting(
                                                                 profile, request, choice, unused)));
      continue;
    }
    auto built = build_setting(profile, request, choice, strategies);
    if (auto* setting = std::get_if<Setting>(&built)) {
      option.settings.push_back(std::move(*setting));
    } else if (!missing) {
      missing = std::get<SeriesKey>(built);
    }
  }

  if (!option.settings.empty()) {
    strategies.eligible.push_back(std::move(option));
    return {};
  }
  if (over_limit || !missing)
    return fmt::format("it was measured only with more threads than the limit of {}",
                       most_threads.value_or(0));
  if (profile.why_unavailable(missing->strategy) != nullptr)
    return fmt::format("its cost is taken from {}, which is unavailable", name_of(missing->strategy));
  // No new probe would measure a kernel that the driver cannot load.
  if (const auto* kernels = profile.why_unavailable({Allocation::pinned, Transfer::kernel});
      kernels && !kernels->failed && missing->term == Term::transfer && missing->passes > 0)
    return "the probe could not run kernels on this device";
  strategies.unmeasured.push_back(entry.strategy);
  return fmt::format("the profile lacks the curve \"{}\": re-probe", describe(*missing));
}

}  // namespace

StrategySet strategies_for(const Profile& profile, const Policy& policy, const PlanRequest& request,
                           Form form) {
  StrategySet strategies;
  for (const CatalogueEntry& entry : catalogue()) {
    if (!entry.exists_on(profile.device.api) || !applies_to(entry, request, form)) continue;
    if (entry.optional && !was_probed(entry.strategy, profile)) continue;
    std::string reason = try_adding(entry, profile, policy, request, strategies);
    if (!reason.empty()) strategies.ruled_out.push_back({entry.strategy, std::move(reason)});
  }
  sort_without_repeats(strategies.curves);
  sort_without_repeats(strategies.widths);
  return strategies;
}

}  // namespace copyplan
