#include "cli/recording/recording.hpp"

#include <algorithm>
#include <cstdio>
#include <exception>
#include <span>
#include <string>
#include <tuple>
#include <vector>

#include <fmt/core.h>

#include "base/error.hpp"
#include "base/text.hpp"
#include "cli/html/charts.hpp"
#include "cli/output_file.hpp"
#include "cli/render/output.hpp"
#include "cli/source.hpp"
#include "cli/verb.hpp"
#include "trace/findings.hpp"
#include "trace/trace.hpp"

namespace copyplan::cli {
namespace {

using TraceFindings = std::span<const trace::Finding>;

constexpr std::size_t most_findings_shown = 10;
constexpr std::size_t most_waits_shown = 3;
// A longer place gets a line of its own.
constexpr std::size_t widest_place = 32;

Seconds shown_time(const trace::Finding& finding) {
  return finding.cause == trace::Cause::queued_work ? finding.time : finding.saving.value_or(finding.time);
}

std::string padded_to(const std::string& text, std::size_t width) {
  return text + std::string(width - std::min(width, width_of(text)), ' ');
}

std::string line_for_the_rest(TraceFindings findings, std::size_t shown, std::string_view noun) {
  if (findings.size() <= shown) return {};
  Seconds time{};
  for (const trace::Finding& finding : findings.subspan(shown)) time += shown_time(finding);
  return fmt::format("  And {}, of {} in all; --json lists them.\n", counted(findings.size() - shown, noun),
                     format_time(time));
}

std::string findings_table(TraceFindings findings) {
  const TraceFindings shown = findings.first(std::min(findings.size(), most_findings_shown));
  std::size_t place_width = width_of("Where");
  for (const trace::Finding& finding : shown) {
    if (const std::size_t width = width_of(printable(finding.where)); width <= widest_place)
      place_width = std::max(place_width, width);
  }
  const auto lead = [&](const std::string& time, const std::string& place) {
    return fmt::format("  {}  {}  ", padded_to(time, 7), padded_to(place, place_width));
  };
  std::string text = lead(shown.front().saving ? "Lost" : "Took", "Where") + "What\n";
  std::string_view last_fix;
  for (const trace::Finding& finding : shown) {
    const std::string place = printable(finding.where);
    const std::string time = shown_time(finding) > Seconds{} ? format_time(shown_time(finding)) : "?";
    if (width_of(place) > place_width) {
      text += fmt::format("  {}  {}\n", padded_to(time, 7), place) + wrapped(lead("", ""), finding.what);
    } else {
      text += wrapped(lead(time, place), finding.what);
    }
    const bool given = finding.fix == last_fix;
    const std::string_view by_run = finding.fixed_by_run ? " Or use `copyplan run`." : "";
    text += wrapped(lead("", ""), fmt::format("{}{}", given ? "Fix it as above." : finding.fix, by_run));
    last_fix = finding.fix;
  }
  return text + line_for_the_rest(findings, shown.size(), "smaller finding");
}

std::string waits_text(TraceFindings waits) {
  std::string text;
  for (const trace::Finding& wait : waits.first(std::min(waits.size(), most_waits_shown)))
    text += wrapped("  ", fmt::format("Not the copy: {} {}.", wait.where, wait.what));
  return text + line_for_the_rest(waits, most_waits_shown, "shorter wait") + wrapped("  ", waits.front().fix);
}

std::string totals_line(const trace::Analysis& analysis) {
  const auto one_way = [](const trace::Totals& totals, std::string_view way) {
    if (totals.calls == 0) return fmt::format("nothing {}", way);
    return fmt::format("{} {} ({}, {})", format_size(totals.bytes), way, counted(totals.calls, "call"),
                       format_time(totals.time));
  };
  return fmt::format("{}, {}", one_way(analysis.uploads, "up"), one_way(analysis.downloads, "down"));
}

// Whole lines, safe for a terminal.
std::string findings_text(const trace::Analysis& analysis) {
  const TraceFindings all{analysis.findings};
  const auto first_wait = std::ranges::find(all, trace::Cause::queued_work, &trace::Finding::cause);
  const TraceFindings losses{all.begin(), first_wait};
  const TraceFindings waits{first_wait, all.end()};

  std::string text = printable(analysis.summary) + '\n';
  if (all.empty()) {
    const bool copied = analysis.uploads.calls + analysis.downloads.calls > 0;
    text +=
        copied ? fmt::format("They are healthy: {}.\n", totals_line(analysis)) : "There is nothing to fix.\n";
  } else {
    if (!losses.empty()) text += '\n' + findings_table(losses);
    if (!waits.empty()) text += '\n' + waits_text(waits);
    text += fmt::format("\nIn all: {}.\n", totals_line(analysis));
    if (!analysis.provenance.empty()) text += wrapped("", analysis.provenance);
  }
  for (const std::string& note : analysis.notes) text += wrapped("", note);
  return text;
}

struct TraceProfiles {
  trace::Profiles profiles;
  std::vector<std::string> problems;  // Why a device has none, as sentences.
};

// What a CPU does with a copy says nothing of a GPU, so it stands in for none unless the user brought it.
const Device& most_similar(const std::vector<Device>& devices, const trace::TracedDevice& traced,
                           SourceKind source) {
  const auto likeness = [&](const Device& device) {
    return std::tuple{device.name == traced.name || device.uuid == traced.uuid,
                      device.kind != DeviceKind::cpu, device.api == traced.api.value_or(Api::cuda),
                      device.uuid == traced.uuid};
  };
  const Device& best = *std::ranges::max_element(devices, {}, likeness);
  if (best.kind == DeviceKind::cpu && !std::get<0>(likeness(best)) && source != SourceKind::file)
    throw Exception{Failure::no_such_device, "this host has no GPU"};
  return best;
}

std::vector<bool> devices_in_use(const trace::Trace& trace) {
  std::vector<bool> used(trace.devices.size());
  for (const trace::Group& group : trace.groups) used[group.device] = used[group.device] || group.bytes > 0;
  return used;
}

// For each device that the trace copied to or from: the one that --device names, else that very device, else
// the most similar one that the source has. A database probes first if it must. It never throws.
TraceProfiles profiles_for(const trace::Trace& trace, const Arguments& arguments) {
  TraceProfiles found{.profiles = trace::Profiles(trace.devices.size())};
  const std::vector<bool> used = devices_in_use(trace);
  std::optional<Source> source;
  for (std::size_t i = 0; i < used.size(); ++i) {
    if (!used[i]) continue;
    try {
      if (!source) source.emplace(arguments);
      const std::string selector = arguments.has("--device")
                                       ? arguments.text("--device")
                                       : most_similar(source->devices(), trace.devices[i], source->kind()).id;
      found.profiles[i] = source->served_here(selector);
    } catch (const std::exception& error) {
      const std::string problem = fmt::format(
          "There is no profile to take prices from: {}. Name an export with --profile.", error.what());
      if (std::ranges::count(found.problems, problem) == 0) found.problems.push_back(problem);
    }
  }
  return found;
}

}  // namespace

void report_trace(const trace::Trace& trace, const Arguments& arguments, ReportTo stream,
                  void (*once_kept)()) {
  std::exception_ptr failure;
  const auto write_if_asked = [&](std::string_view option, OutputFormat format, const auto& make_text) {
    try {
      if (arguments.has(option)) OutputFile{option, arguments.text(option), format}.write(make_text());
    } catch (const Exception&) {
      failure = std::current_exception();
    }
  };
  // First, since a probe may follow, which the user may interrupt.
  write_if_asked("--output", OutputFormat::recording, [&] { return trace::recording_text(trace); });
  once_kept();

  const TraceProfiles found = profiles_for(trace, arguments);
  trace::Analysis analysis = trace::analyze(trace, found.profiles);
  analysis.notes.insert(analysis.notes.end(), found.problems.begin(), found.problems.end());
  if (stream == ReportTo::standard_error) wrap_for_standard_error();
  const std::string text = arguments.json() ? trace::analysis_json(trace, analysis) : findings_text(analysis);
  if (stream == ReportTo::standard_output) {
    print_verbatim(text);
  } else {
    static_cast<void>(std::fputs(text.c_str(), stderr));
  }
  write_if_asked("--html", OutputFormat::html, [&] {
    return report::trace_page({trace, analysis, found.profiles, COPYPLAN_CLI_VERSION});
  });
  if (failure) std::rethrow_exception(failure);
}

}  // namespace copyplan::cli
