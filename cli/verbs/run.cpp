#include <algorithm>
#include <array>
#include <climits>
#include <cstdio>
#include <functional>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include "base/parse.hpp"
#include "base/text.hpp"
#include "base/units.hpp"
#include "cli/launch/launch.hpp"
#include "cli/render/output.hpp"
#include "cli/verb.hpp"
#include "client/source.hpp"
#include "formats/profile_json.hpp"
#include "intercept/counters.hpp"
#include "intercept/environment.hpp"

namespace copyplan::cli {
namespace {

using intercept::Reason;
using intercept::Rerouted;

constexpr auto why_left_alone = std::to_array<std::pair<Reason, std::string_view>>({
    {Reason::too_small, "too small to gain"},
    {Reason::pinned, "the memory is pinned already"},
    {Reason::managed_or_device, "neither side is pageable host memory"},
    {Reason::under_capture, "a graph was being captured"},
    {Reason::busy_stream, "it would have had to wait for earlier work"},
    {Reason::plain_is_faster, "the program's own call is as fast here"},
    {Reason::not_yet_repaid, "too little had been copied to repay the set-up"},
    {Reason::limits, "too few threads or too little pinned memory"},
    {Reason::our_failure, "copyplan failed, so the program's call was made"},
    {Reason::unknown_form, "a form of copy that is not rerouted"},
    {Reason::other_context, "the memory or stream is another context's"},
    {Reason::invalid, "the arguments looked invalid"},
    {Reason::comparing, "timed as it was, to check the gain"},
    {Reason::non_blocking, "the call does not wait for its copy"},
    {Reason::awaiting_daemon, "the daemon had yet to give the admin's limits"},
    {Reason::unseen_work, "other work could not have been kept out of it"},
});
static_assert(why_left_alone.size() == intercept::reason_names.size());

Seconds seconds_in(const intercept::Counter& nanoseconds) {
  return std::chrono::nanoseconds{nanoseconds.load()};
}

// Of the copies whose plain time is known, if there are any.
std::optional<Seconds> saved_by(const Rerouted& rerouted) {
  if (rerouted.compared.calls == 0) return std::nullopt;
  return seconds_in(rerouted.plain_nanoseconds) - seconds_in(rerouted.compared_nanoseconds);
}

Seconds saved_by(const intercept::Prefaulted& pinning) {
  return seconds_in(pinning.plain_nanoseconds) - seconds_in(pinning.own_nanoseconds);
}

std::string copies_text(std::uint64_t calls) {
  return fmt::format("{} {}", format_count(calls), calls == 1 ? "copy" : "copies");
}

std::string saving_text(Seconds saved) {
  return fmt::format("{} about {}", saved < Seconds{} ? "lost" : "saved",
                     format_time(std::chrono::abs(saved)));
}

// The reasons that occurred, the most bytes first.
std::vector<Reason> reasons_in(const intercept::Counters& counters) {
  std::vector<std::pair<Bytes, Reason>> found;  // Processes that outlive the program may still be counting.
  for (std::size_t i = 0; i < counters.left_alone.size(); ++i) {
    const intercept::Tally& tally = counters.left_alone[i];
    if (tally.calls > 0) found.emplace_back(tally.bytes, static_cast<Reason>(i));
  }
  std::ranges::sort(found, std::greater{});
  std::vector<Reason> reasons;
  reasons.reserve(found.size());
  for (const auto& entry : found) reasons.push_back(entry.second);
  return reasons;
}

std::vector<std::string> failures_in(const intercept::Counters& counters) {
  std::vector<std::string> messages;
  for (const intercept::FailureText& failure : counters.failures) {
    if (failure.key != 0) messages.emplace_back(failure.view());
  }
  return messages;
}

std::string report_headline(const intercept::Counters& counters) {
  if (counters.processes == 0) return "no process was entered, so nothing was rerouted";
  const std::uint64_t calls = counters.uploads.all.calls + counters.downloads.all.calls;
  const bool pinned = counters.pinning.all.calls > 0;
  if (calls == 0 && !pinned)
    return reasons_in(counters).empty() ? "no copy to or from a GPU was seen" : "nothing was rerouted";
  std::string done;
  if (calls > 0) {
    done = fmt::format("rerouted {} in {}",
                       format_size(counters.uploads.all.bytes + counters.downloads.all.bytes),
                       copies_text(calls));
  }
  if (pinned)
    done += fmt::format("{}helped to pin {}", calls > 0 ? ", " : "", format_size(counters.pinning.all.bytes));
  const auto up = saved_by(counters.uploads);
  const auto down = saved_by(counters.downloads);
  if (!up && !down && !pinned) return done;
  return fmt::format(
      "{}, and {}", done,
      saving_text(up.value_or(Seconds{}) + down.value_or(Seconds{}) + saved_by(counters.pinning)));
}

std::string report_line(std::string_view label, const intercept::Tally& tally, std::string_view remark,
                        bool are_copies = true) {
  return fmt::format("  {:<10} {:>9}  {:>14}  {}\n", label, format_size(tally.bytes),
                     are_copies ? copies_text(tally.calls) : counted(tally.calls, "call"), remark);
}

std::string rerouted_line(std::string_view label, const Rerouted& rerouted) {
  if (rerouted.all.calls == 0) return {};
  const auto saved = saved_by(rerouted);
  std::string remark = saved ? saving_text(*saved) : "the plain call was not timed";
  if (saved && rerouted.compared.bytes < rerouted.all.bytes)
    remark += fmt::format(" on {} of it", format_size(rerouted.compared.bytes));
  if (rerouted.nanoseconds > 0)
    remark = fmt::format("{}; {}", format_rate(rerouted.all.bytes, seconds_in(rerouted.nanoseconds)), remark);
  return report_line(label, rerouted.all, remark);
}

Json tally_json(const intercept::Tally& tally) {
  return {{"calls", tally.calls.load()}, {"bytes", tally.bytes.load()}};
}

Json rerouted_json(const Rerouted& rerouted) {
  Json json = tally_json(rerouted.all);
  json["seconds"] = seconds_in(rerouted.nanoseconds).count();
  json["compared_bytes"] = rerouted.compared.bytes.load();
  const auto saved = saved_by(rerouted);
  json["saved_seconds"] = saved ? Json(saved->count()) : Json(nullptr);
  return json;
}

// What `run --report` prints, as whole lines.
std::string run_report_text(const intercept::Counters& counters, Seconds wall) {
  std::string text = fmt::format("copyplan run: {}.\n", report_headline(counters));
  text += rerouted_line("Up", counters.uploads) + rerouted_line("Down", counters.downloads);
  if (const intercept::Prefaulted& pinning = counters.pinning; pinning.all.calls > 0) {
    text += report_line("Pinning", pinning.all,
                        fmt::format("took {}; {}", format_time(seconds_in(pinning.nanoseconds)),
                                    saving_text(saved_by(pinning))),
                        false);
  }
  std::string_view label = "Left alone";
  for (const Reason reason : reasons_in(counters)) {
    const auto* why = std::ranges::find_if(why_left_alone, [&](auto row) { return row.first == reason; });
    text += report_line(std::exchange(label, ""), counters.left(reason), why->second);
  }
  for (const std::string& message : failures_in(counters)) text += wrapped("  Failed     ", message);
  if (counters.processes == 0) return text;
  text += fmt::format("  Ran {}, and entered {}.", format_time(wall), counted(counters.processes, "program"));
  if (counters.most_pinned > 0)
    text += fmt::format(" Pinned at most {} for a device.", format_size(counters.most_pinned));
  return text + '\n';
}

std::string run_report_json(const intercept::Counters& counters, Seconds wall) {
  Json left_alone = Json::object();
  for (const Reason reason : reasons_in(counters))
    left_alone[intercept::reason_names[static_cast<std::size_t>(reason)]] = tally_json(counters.left(reason));
  Json pinning = tally_json(counters.pinning.all);
  pinning["seconds"] = seconds_in(counters.pinning.nanoseconds).count();
  pinning["saved_seconds"] = saved_by(counters.pinning).count();
  const Json report{
      {"wall_seconds", wall.count()},
      {"programs", counters.processes.load()},
      {"most_pinned_bytes", counters.most_pinned.load()},
      {"rerouted", {{"h2d", rerouted_json(counters.uploads)}, {"d2h", rerouted_json(counters.downloads)}}},
      {"pinning", pinning},
      {"left_alone", left_alone},
      {"failures", failures_in(counters)},
  };
  return dump_json(report) + '\n';
}

void pass_limits_on(const Arguments& arguments) {
  if (const auto threads = arguments.parsed("--threads", parse_count))
    set_variable("COPYPLAN_THREADS", std::to_string(std::min<std::uint64_t>(*threads, INT_MAX)));
  if (const auto budget = arguments.parsed("--pin-budget", parse_budget))
    set_variable("COPYPLAN_PIN_BUDGET", std::to_string(*budget));
  if (const auto goal = arguments.named<Goal>("--goal"))
    set_variable("COPYPLAN_GOAL", std::string{name_of(*goal)});
}

// Here a mistake is told once, and not by each process that the program starts.
void check_settings() {
  intercept::limits_from_environment();
  if (const auto source = client::locate_source(); source.kind == client::SourceKind::file)
    load_export(source.path);
}

int run_and_report(const Command& command, bool as_json) {
  const auto outer = enclosing_file(intercept::counters_variable, sizeof(intercept::Counters));
  std::optional<SharedFile> file;
  try {
    set_variable(intercept::counters_variable,
                 file.emplace("copyplan-run", sizeof(intercept::Counters)).path());
  } catch (const std::exception& error) {
    print_notice(fmt::format("there will be no report: {}", error.what()));
    return exec_program(command);
  }
  const auto start = std::chrono::steady_clock::now();
  const ProgramExit ending = supervise(command);
  const Seconds wall = std::chrono::steady_clock::now() - start;
  const auto& counters = *static_cast<const intercept::Counters*>(file->data());
  if (outer) static_cast<intercept::Counters*>(outer.get())->add(counters);
  const std::string report = (as_json ? run_report_json : run_report_text)(counters, wall);
  file.reset();
  if (ending.started) static_cast<void>(std::fputs(report.c_str(), stderr));
  return propagate_exit(ending);
}

int run_program(const Arguments& arguments) {
  const Command command = arguments.all("PROGRAM");
  pass_limits_on(arguments);
  pass_source_on(arguments);
  check_settings();
  preload_into(command.front(), "libcopyplan-run.so");
  return arguments.has("--report") ? run_and_report(command, arguments.json()) : exec_program(command);
}

}  // namespace

Verb run_verb() {
  return {
      .name = "run",
      .summary = "Run any program, with its slow copies sent the fast way",
      .description =
          "Runs an unmodified program and its children, and carries out their large CUDA and OpenCL copies "
          "of pageable memory the fast way. It needs no daemon, and never probes. Input, output, signals "
          "and the exit code are the program's; the code is 126 if it cannot be run, and 127 if it is not "
          "found. The limits can only tighten the admin's.",
      .options = {{.name = "PROGRAM",
                   .help = "The program, and then its arguments.",
                   .required = true,
                   .repeats = true,
                   .is_command = true},
                  {"--report", "", "At the end, say on stderr what was rerouted, and why the rest was not."},
                  {"--threads", "N", "Use at most N CPU threads for copying."},
                  {"--pin-budget", "SIZE", "Pin at most this much memory for each device."},
                  {"--goal", "GOAL", "Minimise time (the default) or cpu.", {"time", "cpu"}}},
      .examples = {{"Speed up a model server", "copyplan run -- python serve.py"},
                   {"See what that gains", "copyplan run --report -- python serve.py"},
                   {"Leave most cores to the job", "copyplan run --threads 4 -- torchrun train.py"}},
      .run = run_program,
  };
}

}  // namespace copyplan::cli
