#include <algorithm>
#include <climits>
#include <cstdio>
#include <optional>
#include <string>

#include <fmt/core.h>

#include "base/parse.hpp"
#include "base/units.hpp"
#include "cli/launch/launch.hpp"
#include "cli/render/output.hpp"
#include "cli/rerouting/report.hpp"
#include "cli/verb.hpp"
#include "client/source.hpp"
#include "formats/profile_json.hpp"
#include "intercept/counters.hpp"
#include "intercept/environment.hpp"

namespace copyplan::cli {
namespace {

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
