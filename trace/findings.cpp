#include "trace/findings.hpp"

#include <algorithm>
#include <array>
#include <map>
#include <tuple>

#include <fmt/core.h>

#include "base/text.hpp"
#include "trace/findings/processes.hpp"
#include "trace/findings/wording.hpp"

namespace copyplan::trace {
namespace {

// One cause at one site, in one direction.
struct SiteLoss {
  Loss loss;
  std::vector<std::uint32_t> groups;
  std::uint32_t worst = 0;  // Of the groups.
  Seconds worst_weight{};

  void add(const Loss& other, std::uint32_t group) {
    if (groups.empty() || other.weight() > worst_weight) {
      worst = group;
      worst_weight = other.weight();
      loss.inferred = other.inferred;
      loss.estimated = other.estimated;
    }
    groups.push_back(group);
    loss.cause = other.cause;
    loss.calls = loss.calls + other.calls;
    if (other.saving) loss.saving = loss.saving.value_or(Seconds{}) + *other.saving;
    loss.run_saving += other.run_saving;
  }
};

std::optional<Prices> prices_for(const Profiles& profiles, const Group& group) {
  const ServedProfile* const served = profile_of(profiles, group.device);
  return served ? std::optional<Prices>{*served} : std::nullopt;
}

// For each device. An unpin is often at another site than its pin, and may not know its size.
std::vector<double> unpinning_per_pinning(const Trace& trace) {
  std::vector<Seconds> pinning(trace.devices.size());
  std::vector<Seconds> unpinning(trace.devices.size());
  for (const Group& group : trace.groups) {
    if (group.operation == Operation::pin) pinning[group.device] += group.time;
    if (group.operation == Operation::unpin) unpinning[group.device] += group.time;
  }
  std::vector<double> ratios(trace.devices.size());
  for (std::size_t i = 0; i < ratios.size(); ++i)
    ratios[i] = pinning[i] > Seconds{} ? unpinning[i] / pinning[i] : 0;
  return ratios;
}

std::vector<GroupLosses> losses_by_group(const Trace& trace, const Profiles& profiles) {
  const std::vector<double> unpinning = unpinning_per_pinning(trace);
  std::vector<GroupLosses> found(trace.groups.size());
  for (std::size_t i = 0; i < found.size(); ++i) {
    const Group& group = trace.groups[i];
    const auto held = prices_for(profiles, group);
    const Prices* const prices = held ? &*held : nullptr;
    if (is_host_copy(group)) {
      found[i] = losses_of_copies(
          trace, group, prices,
          prices ? match_of(trace.devices[group.device], prices->profile().device) : DeviceMatch::same_model);
    } else if (group.operation == Operation::pin) {
      found[i] = losses_of_pins(group, group.time * unpinning[group.device], prices);
    }
  }
  return found;
}

// Shares the cost of setting up among the losses that `run` would fix. Returns all that it would save.
Seconds charge_run_setup(const Trace& trace, std::vector<GroupLosses>& found) {
  std::vector<RunGain> gains(trace.devices.size());
  std::vector<bool> gaining(found.size());
  for (std::size_t i = 0; i < found.size(); ++i) {
    gains[trace.groups[i].device] += found[i].run;
    gaining[i] = found[i].run.saved > Seconds{};
  }
  const std::vector<std::size_t> processes = processes_by_device(trace, gaining);
  Seconds saved{};
  for (std::size_t i = 0; i < found.size(); ++i) {
    const std::uint32_t device = trace.groups[i].device;
    const double share = share_after_setup(gains[device], processes[device]);
    for (Loss& loss : found[i].losses) loss.run_saving *= share;
    saved += found[i].run.saved * share;
  }
  return saved;
}

std::vector<SiteLoss> losses_by_site(const Trace& trace, const std::vector<GroupLosses>& found) {
  std::map<std::tuple<std::uint32_t, Cause, Operation>, SiteLoss> merged;
  for (std::uint32_t i = 0; i < found.size(); ++i) {
    const Group& group = trace.groups[i];
    for (const Loss& loss : found[i].losses) merged[{group.site, loss.cause, group.operation}].add(loss, i);
  }
  std::vector<SiteLoss> losses;
  losses.reserve(merged.size());
  for (auto& [key, loss] : merged) losses.push_back(std::move(loss));
  return losses;
}

// A loss is told if it is a hundredth of the time in which the devices were used, unless the rest of the run
// dwarfs it. So is one that a person would notice and that is much of the time in copies, and any second.
Seconds least_worth_telling(const Trace& trace, Seconds in_copies) {
  const Seconds of_the_run = std::max(active_time(trace) / 100, trace.wall / 400);
  const Seconds of_the_copies = std::max(in_copies / 4, Seconds{0.02});
  return std::min({of_the_run, of_the_copies, Seconds{1}});
}

// What is dropped of each cause stays below `least` even together, so a loss spread over many sites still
// shows. So does a transfer that nobody asked for and that nothing could time.
void drop_trifles(std::vector<SiteLoss>& losses, Seconds least) {
  std::ranges::stable_sort(losses, {}, [](const SiteLoss& site) { return site.loss.weight(); });
  std::array<Seconds, names_of(Cause{}).size()> dropped{};
  std::vector<SiteLoss> kept;
  for (SiteLoss& site : losses) {
    const Loss& loss = site.loss;
    Seconds& sum = dropped[static_cast<std::size_t>(loss.cause)];
    sum += loss.weight();
    const bool is_unknown = !loss.saving && loss.calls.time <= Seconds{};
    if (is_unknown ? loss.cause == Cause::implicit_transfer : sum >= least && sum > Seconds{})
      kept.push_back(std::move(site));
  }
  losses = std::move(kept);
}

Finding finding_from(const Evidence& evidence, std::vector<std::uint32_t> groups, double on_the_clock) {
  const Loss& loss = evidence.loss;
  Finding finding{.cause = loss.cause,
                  .site = evidence.group.site,
                  .where = describe(evidence.trace.sites[evidence.group.site]),
                  .calls = whole_number(loss.calls.calls),
                  .bytes = whole_number(loss.calls.bytes),
                  .time = loss.calls.time,
                  .what = what_happened(evidence),
                  .fix = how_to_fix(evidence),
                  .groups = std::move(groups)};
  if (is_host_copy(evidence.group)) finding.direction = typical_copy(evidence.group).direction;
  if (loss.saving) {
    finding.fixed_by_run = loss.run_saving > *loss.saving / 2;
    finding.saving = (finding.fixed_by_run ? loss.run_saving : *loss.saving) * on_the_clock;
  } else {
    finding.fixed_by_run = (loss.cause == Cause::not_pinned || loss.cause == Cause::page_faults) &&
                           run_would_try(evidence.group);
  }
  return finding;
}

void add_totals(Analysis& analysis, const Trace& trace) {
  Portion untimed;
  for (const Group& group : trace.groups) {
    if (!is_host_copy(group)) continue;
    Totals& totals = group.operation == Operation::upload ? analysis.uploads : analysis.downloads;
    totals.calls += group.calls;
    totals.bytes += group.bytes;
    totals.time += group.time;
    untimed = untimed + Portion::of(group.untimed);
  }
  if (untimed.bytes > static_cast<double>(analysis.uploads.bytes + analysis.downloads.bytes) / 10) {
    analysis.notes.push_back(
        fmt::format("{} moved in copies that could not be timed, which the total time leaves out.",
                    format_size(whole_number(untimed.bytes))));
  }
}

}  // namespace

Analysis analyze(const Trace& trace, const Profiles& profiles) {
  Analysis analysis{.provenance = provenance_of(profiles), .notes = trace.notes};
  add_totals(analysis, trace);

  std::vector<GroupLosses> found = losses_by_group(trace, profiles);
  const double on_the_clock = wall_clock_share(trace);
  const Seconds recoverable = charge_run_setup(trace, found) * on_the_clock;
  if (!analysis.provenance.empty() || analysis.uploads.calls + analysis.downloads.calls == 0)
    analysis.recoverable = recoverable;

  std::vector<SiteLoss> losses = losses_by_site(trace, found);
  drop_trifles(losses, least_worth_telling(trace, analysis.uploads.time + analysis.downloads.time));
  const bool has_kernels = std::ranges::count(trace.groups, Operation::launch, &Group::operation) > 0;
  for (SiteLoss& site : losses) {
    const Group& group = trace.groups[site.worst];
    const auto prices = prices_for(profiles, group);
    analysis.findings.push_back(
        finding_from({trace, site.loss, group, prices ? &*prices : nullptr, has_kernels},
                     std::move(site.groups), on_the_clock));
  }
  std::ranges::stable_sort(analysis.findings, std::greater{}, [](const Finding& finding) {
    return std::tuple{finding.cause != Cause::queued_work, finding.saving, finding.time, finding.bytes};
  });

  if (on_the_clock < 0.95 && !analysis.findings.empty()) {
    analysis.notes.emplace_back(
        "Several processes ran side by side. Their times in copies add up; the savings are the whole job's.");
  }
  for (std::string& note : notes_on_profiles(trace, profiles)) analysis.notes.push_back(std::move(note));
  analysis.summary = summary_of(trace, analysis);
  return analysis;
}

std::string describe(const Site& site) {
  std::string place = site.file.substr(site.file.rfind('/') + 1);
  if (place.empty()) return site.function.empty() ? "an unknown place" : site.function;
  if (site.line > 0) place += fmt::format(":{}", site.line);
  return site.function.empty() ? place : fmt::format("{} ({})", place, site.function);
}

}  // namespace copyplan::trace
