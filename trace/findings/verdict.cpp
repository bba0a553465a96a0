#include <algorithm>

#include <fmt/core.h>

#include "base/text.hpp"
#include "trace/findings/losses.hpp"

namespace copyplan::trace {
namespace {

constexpr std::size_t longest_title = 60;

std::string short_title(std::string_view title) {
  if (title.empty()) return "The program";
  if (title.size() <= longest_title) return std::string{title};
  std::size_t end = longest_title;
  while (end > 0 && (title[end] & 0xC0) == 0x80) --end;
  return fmt::format("{}...", title.substr(0, end));
}

// The sum of one of the groups' times, and the place that has most of it.
std::pair<Seconds, std::string> sum_and_worst(const Trace& trace, std::span<const GroupLosses> found,
                                              Seconds GroupLosses::*time) {
  Seconds sum{};
  for (const GroupLosses& losses : found) sum += losses.*time;
  const auto worst = std::ranges::max_element(found, {}, time) - found.begin();
  return {sum, describe(trace.sites[trace.groups[worst].site])};
}

bool has_launches(const Trace& trace) {
  return std::ranges::count(trace.groups, Operation::launch, &Group::operation) > 0;
}

std::string why_no_copy_was_seen(const Trace& trace) {
  if (trace.origin != Origin::recording)
    return "The profiler may have left out the device's activity, or have covered a time without copies.";
  if (has_launches(trace))
    return "Managed memory, CUDA graphs and kernels that read host memory move data without a call that is "
           "seen.";
  return "If the job did use a GPU, the process that did so may have reset `LD_PRELOAD`, outlived its "
         "launcher, "
         "run as another user or in a container, or used neither CUDA nor OpenCL.";
}

}  // namespace

void add_verdict(Analysis& analysis, const Trace& trace, const Profiles& profiles,
                 std::span<const GroupLosses> found, Seconds least) {
  analysis.verdict = analysis.findings.empty() ? Verdict::healthy : Verdict::findings;
  const auto withhold_health = [&] {
    if (analysis.findings.empty()) analysis.verdict = Verdict::incomplete;
  };
  const auto doubt = [&](std::string note) {
    analysis.notes.push_back(std::move(note));
    withhold_health();
  };
  if (trace.incomplete) withhold_health();
  if (!analysis.has_copies()) return doubt(why_no_copy_was_seen(trace));

  // A timed sample speaks for the other calls of its group.
  const Bytes tenth = (analysis.uploads.bytes + analysis.downloads.bytes) / 10;
  Bytes never_timed = 0;
  Bytes unpriced = 0;
  for (const Group& group : trace.groups) {
    if (!is_host_copy(group)) continue;
    if (group.untimed.calls >= group.calls) never_timed += group.bytes;
    if (!profile_of(profiles, group.device)) unpriced += group.bytes;
  }
  if (const Bytes untimed = analysis.uploads.untimed.bytes + analysis.downloads.untimed.bytes;
      untimed > tenth) {
    analysis.notes.push_back(
        fmt::format("{} moved in copies that could not be timed, which the total time leaves out.",
                    format_size(untimed)));
  }
  if (never_timed > tenth || unpriced > tenth) withhold_health();

  if (const auto [time, place] = sum_and_worst(trace, found, &GroupLosses::unexplained); time >= least) {
    doubt(fmt::format(
        "{} in copies is unexplained, most of it at {}: they were far slower than the profile gives for such "
        "memory. Look for a busy host, swapping, or a mapped file that is not cached.",
        format_time(time), place));
  }
  // A driver's first copy often stalls for some tens of milliseconds.
  if (const auto [time, place] = sum_and_worst(trace, found, &GroupLosses::stalled);
      time >= std::max(least, least_noticed)) {
    doubt(
        fmt::format("Single calls stalled for {}, longest at {}. That is left out of the rates and savings.",
                    format_time(time), place));
  }
}

std::string summary_of(const Trace& trace, const Analysis& analysis, Seconds least) {
  const std::string ran =
      fmt::format("{} {} {}", short_title(trace.title), trace.origin == Origin::recording ? "ran" : "covers",
                  format_time(trace.wall));
  const std::size_t processes = trace.processes.size();
  std::string summary = ran;
  if (analysis.has_copies()) {
    summary += fmt::format(", and {}spent {} in copies.",
                           processes > 1 ? fmt::format("its {} processes ", processes) : "",
                           format_time(analysis.uploads.time + analysis.downloads.time));
  } else if (has_launches(trace) && !trace.incomplete) {
    summary += ", and made no copy between host and device that could be seen.";
  } else {
    summary += ", but no copy between host and device was seen.";
  }
  const Seconds by_run = analysis.recoverable.value_or(Seconds{});
  const bool is_told = by_run >= least || std::ranges::any_of(analysis.findings, &Finding::fixed_by_run);
  if (by_run > Seconds{} && is_told && !analysis.findings.empty())
    summary += fmt::format(" `copyplan run` would save about {}.", format_time(by_run));
  return summary;
}

}  // namespace copyplan::trace
