#include "planner/cost/eligibility.hpp"

#include <algorithm>

#include "base/text.hpp"

namespace copyplan {
namespace {

bool lists(const std::vector<Strategy>& strategies, Strategy strategy) {
  return std::find(strategies.begin(), strategies.end(), strategy) != strategies.end();
}

template <class Limit>
std::optional<Limit> tighter(std::optional<Limit> a, std::optional<Limit> b) {
  return a && b ? std::min(a, b) : a ? a : b;
}

std::string_view memory_objection(Allocation allocation, const PlanRequest& request) {
  if (allocation == Allocation::write_combined && request.direction != Direction::h2d) {
    return "write-combined memory is for uploads only";
  }
  if (request.memory == Memory::any) return {};
  if (request.memory == Memory::pinned)
    return allocation == Allocation::pinned ? "" : "the memory is pinned already";
  if (allocation == Allocation::registered && request.memory == Memory::file) {
    return "a mapped file is usually read-only, and registering it fails";
  }
  if (allocation == Allocation::pageable || allocation == Allocation::registered) return {};
  return "it needs a buffer of its own kind: see --memory any";
}

const Unavailable* obstacle_on_device(Strategy strategy, const Profile& profile, const Policy& policy) {
  if (const Unavailable* own = profile.why_unavailable(strategy)) return own;
  if (const Unavailable* shared = profile.why_unavailable(measured_as(strategy))) return shared;
  // The plain copy stands for its allocation, unless it was left out only because the admin forbids it.
  const Strategy plain{strategy.allocation, Transfer::copy};
  if (strategy.allocation == Allocation::pageable || lists(policy.forbidden, plain)) return nullptr;
  return profile.why_unavailable(plain);
}

}  // namespace

bool bears_on(const CatalogueEntry& entry, Api api, const PlanRequest& request, Form form) {
  if (!entry.exists_on(api)) return false;
  switch (entry.role) {
    case Role::contiguous:
      return form == Form::contiguous;
    case Role::in_place:
      return form == Form::contiguous && request.gpu_passes;
    case Role::rows:
      return form == Form::shaped && request.rows;
    case Role::scattered:
      return form == Form::shaped;
  }
  return false;
}

std::string objection_to(Strategy strategy, const Profile& profile, const Policy& policy,
                         const PlanRequest& request) {
  if (lists(request.exclude, strategy)) return "excluded by the request";
  if (lists(policy.forbidden, strategy)) return "forbidden by the admin's configuration";
  if (const std::string_view memory = memory_objection(strategy.allocation, request); !memory.empty()) {
    return std::string{memory};
  }
  if (const Unavailable* obstacle = obstacle_on_device(strategy, profile, policy)) {
    return (obstacle->failed ? "it failed in the probe: " : "unavailable: ") + printable(obstacle->reason);
  }
  return {};
}

Strategy measured_as(Strategy strategy) {
  if (strategy.transfer == Transfer::packed) return {Allocation::pageable, Transfer::packed};
  const bool shaped = strategy.transfer == Transfer::rect || strategy.transfer == Transfer::kernel;
  return shaped && strategy.allocation == Allocation::registered
             ? Strategy{Allocation::pinned, strategy.transfer}
             : strategy;
}

std::optional<int> thread_limit(const Policy& policy, const PlanRequest& request) {
  return tighter(policy.max_threads, request.threads);
}

std::optional<Bytes> pin_limit(const Policy& policy, const PlanRequest& request) {
  return tighter(policy.pin_budget, request.pin_budget);
}

}  // namespace copyplan
