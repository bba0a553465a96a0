#include "planner/plan_notes.hpp"

#include <fmt/core.h>

#include "base/text.hpp"
#include "planner/cost/usual_cost.hpp"

namespace copyplan {
namespace {

// A far node that is slower by less is within the noise of two readings.
constexpr double noticeable_penalty = 1.05;

std::string basis_note(const ServedProfile& served) {
  const std::string reason = served.basis_reason.empty() ? "" : ": " + printable(served.basis_reason);
  if (served.basis == Basis::stale)
    return fmt::format("The profile is stale{}. Re-probe with `copyplan probe`.", reason);
  if (served.basis == Basis::borrowed)
    return fmt::format("The profile was not measured on this device{}.", reason);
  if (served.basis == Basis::imported)
    return fmt::format("The profile was imported, not measured here{}.", reason);
  return {};
}

std::string kind_note(const Device& device, const PlanRequest& request) {
  if (device.kind == DeviceKind::cpu)
    return "This device is a CPU, not a GPU: its transfers are copies within host memory.";
  if (device.kind != DeviceKind::integrated) return {};
  if (request.gpu_passes)
    return "This GPU is integrated: it shares the host's memory, and its speed depends on the power mode.";
  return "This GPU is integrated and shares the host's memory, so mapped or managed memory may need no copy "
         "at all: ask with --gpu-passes 1 --memory any.";
}

std::string unmeasured_note(const StrategySet& strategies) {
  if (strategies.unmeasured.empty()) return {};
  std::string names;
  for (const Strategy strategy : strategies.unmeasured)
    names.append(names.empty() ? "" : ", ").append(name_of(strategy));
  return fmt::format(
      "The profile lacks curves for {}, which might be better: re-probe with `copyplan probe`.", names);
}

std::string warm_note(const Profile& profile, const PlanRequest& request, const StrategySet& strategies) {
  if (request.memory != Memory::warm) return {};
  if (!has_warm_curves(profile)) {
    return "The profile has no curves for warm data, so these are the times of cold data. `copyplan probe` "
           "measures both.";
  }
  if (strategies.widths.empty()) return {};
  return "Rows and pieces are measured only on cold data, so warm ones may be faster.";
}

std::string reach_note(const Profile& profile) {
  const auto reach = cut_short_at(profile);
  if (!reach) return {};
  return fmt::format(
      "The probe got no further than {}, so larger sizes may be far off: re-probe with `copyplan probe` when "
      "the host is idle.",
      format_size(*reach));
}

std::string direction_note(const Profile& profile, const PlanRequest& request) {
  const SeriesKey duplex{.strategy = pinned_copy, .direction = Direction::duplex};
  if (request.direction != Direction::duplex || profile.find(duplex) != nullptr) return {};
  const Overlap* measured = opposite_copies_in(profile.readings);
  if (measured == nullptr) return {};
  return fmt::format(
      "The profile has no duplex curves, so pinned times are estimated from one pair of {} copies. "
      "`copyplan probe` measures every size.",
      format_size(measured->bytes));
}

// Only where the plan counts on more than the device keeps. That a card shares its link with itself under
// another API is no news.
std::string shared_link_note(const SharedLink& shared, const TransferPlan& plan) {
  const auto legs = legs_of(plan.request.direction);
  const Direction way = *std::ranges::min_element(legs, {}, [&](auto leg) { return shared.kept_share(leg); });
  if (shared.kept_share(way) >= sound_share || shared.bytes == 0 || shared.one_card) return {};
  const bool in_turn = plan.request.direction == Direction::roundtrip;
  const auto each_way = static_cast<double>(in_turn ? bytes_moved(plan.request) : plan.request.bytes);
  if (plan.best.transfer >= shared.together(way) * (each_way / static_cast<double>(shared.bytes))) return {};
  const std::string while_what = shared.others.size() == 1
                                     ? printable(shared.others[0]) + " copies too"
                                     : fmt::format("the other {} GPUs copy too", shared.others.size());
  return fmt::format("The link is shared: while {}, {} get {}, against {} alone.", while_what,
                     way == Direction::h2d ? "uploads" : "downloads",
                     format_rate(shared.bytes, shared.together(way)),
                     format_rate(shared.bytes, shared.alone(way)));
}

}  // namespace

std::string numa_note(const Profile& profile) {
  const Readings& readings = profile.readings;
  if (readings.far_node < 0 || readings.upload <= Seconds{} ||
      readings.far_upload < readings.upload * noticeable_penalty) {
    return {};
  }
  const int node = profile.device.numa_node;
  return fmt::format(
      "Keep the thread and its memory on {}: an upload from node {} took {} as long ({}, against {}).",
      node < 0 ? "the device's NUMA node" : fmt::format("NUMA node {}, the device's", node),
      readings.far_node, format_ratio(readings.far_upload / readings.upload),
      format_rate(readings.bytes, readings.far_upload), format_rate(readings.bytes, readings.upload));
}

std::vector<std::string> standing_notes(const ServedProfile& served, const PlanRequest& request,
                                        const StrategySet& strategies) {
  const Profile& profile = served.profile;
  std::vector<std::string> notes{basis_note(served),
                                 kind_note(profile.device, request),
                                 unmeasured_note(strategies),
                                 warm_note(profile, request, strategies),
                                 reach_note(profile),
                                 numa_note(profile),
                                 direction_note(profile, request)};
  if (profile.core_only) {
    notes.emplace_back(
        "The figures are from a short first probe, with few samples. `copyplan probe` gives finer ones.");
  }
  if (served.limited_by_cpus && request.memory != Memory::pinned) {
    notes.push_back(fmt::format("This process can run only {} at once, so no more are advised.",
                                served.policy.max_threads == 1
                                    ? "1 thread"
                                    : fmt::format("{} threads", served.policy.max_threads.value_or(0))));
  }
  if (!profile.disturbance.empty()) {
    notes.push_back(fmt::format("The probe was disturbed, so its figures may be off: {}.",
                                printable(profile.disturbance)));
  }
  std::erase(notes, std::string{});
  if (request.compute) {
    for (std::string& note : overlap_notes(profile.readings, request.direction))
      notes.push_back(std::move(note));
  }
  return notes;
}

void add_link_notes(TransferPlan& plan, const Readings& readings) {
  if (plan.request.direction == Direction::duplex &&
      !traits(plan.best.choice.strategy).goes_both_ways_at_once()) {
    plan.notes.emplace_back(
        "A copy of pageable memory keeps its thread busy, so the two take turns. To see what two reused "
        "pinned buffers would gain, ask with --memory any --reuse N.");
  }
  if (std::string note = readings.shared ? shared_link_note(*readings.shared, plan) : ""; !note.empty())
    plan.notes.push_back(std::move(note));
}

void add_file_note(TransferPlan& plan, const CostModel& in_own_buffer, const Extent& extent) {
  const Strategy usual = usual_strategy(plan.request);
  const auto other = std::ranges::find(
      plan.alternatives, usual, [](const CostedChoice& candidate) { return candidate.choice.strategy; });
  const CostedChoice& mapped = other != plan.alternatives.end() ? *other : plan.best;
  // Reading the file takes no longer than its first upload, in which the CPU copies it too.
  const Seconds read_share = (mapped.transfer + mapped.setup) / static_cast<double>(plan.request.reuse);
  for (const EligibleStrategy& option : in_own_buffer.strategies(extent).eligible) {
    if (option.strategy != Strategy{Allocation::pinned, usual.transfer} ||
        !in_own_buffer.admits(option, extent)) {
      continue;
    }
    // The first setting is the vendor's own allocator.
    const CostedChoice pinned = in_own_buffer.cost_of(option, option.settings.front(), extent).candidate;
    if (pinned.timing.seconds + read_share >= mapped.timing.seconds) return;
    plan.notes.push_back(fmt::format(
        "If the file does not change, read it once into pinned memory, which needs no library: about {} to "
        "allocate and free, then {} a transfer. Ask with --memory any.",
        format_time(pinned.setup), format_time(pinned.transfer + pinned.kernel)));
  }
}

void add_size_notes(TransferPlan& plan, const Extent& extent) {
  const Device& device = plan.device;
  const PlanRequest& request = plan.request;
  if (const Bytes held = extent.device_span * buffers_of(request);
      device.memory_bytes > 0 && held > device.memory_bytes) {
    plan.notes.push_back(fmt::format("The device cannot hold {}: it has {} of memory. Move it in parts.",
                                     format_size(held), format_size(device.memory_bytes)));
  } else if (device.max_allocation_bytes > 0 && extent.device_span > device.max_allocation_bytes &&
             !request.pieces) {
    plan.notes.push_back(
        fmt::format("The device cannot hold {} in one buffer: its largest is {}. Use several.",
                    format_size(extent.device_span), format_size(device.max_allocation_bytes)));
  }
  if (plan.best.extrapolated) {
    const bool passes = request.gpu_passes > many_passes || request.cpu_passes > many_passes;
    plan.notes.push_back(
        fmt::format("The time is extrapolated: the request goes beyond the measured sizes{}.",
                    passes ? " or passes" : ""));
  }
  if (plan.best.choice.strategy.allocation == Allocation::pageable && request.memory != Memory::any) {
    if (plan.best.hidden > Seconds{}) {
      plan.notes.emplace_back("A copy of pageable memory keeps its thread busy, so launch the kernel first.");
    }
    if (request.goal == Goal::cpu) {
      plan.notes.emplace_back(
          "The CPU copies pageable memory itself. To see what a reused pinned buffer would spare it, ask "
          "with --memory any --reuse N.");
    }
  }
  if (extent.contiguous && request.rows) {
    plan.notes.emplace_back("The rows have no gaps between them, so this is one contiguous copy.");
  } else if (extent.contiguous && request.pieces) {
    plan.notes.emplace_back("One piece is one contiguous copy.");
  } else if (request.pieces && request.bytes % *request.pieces != 0) {
    plan.notes.push_back(
        fmt::format("The pieces cannot all be equal; they are planned at their mean of about {}.",
                    format_size(request.bytes / *request.pieces)));
  }
}

}  // namespace copyplan
