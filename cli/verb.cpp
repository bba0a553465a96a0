#include "cli/verb.hpp"

#include <array>

#include <fmt/core.h>

namespace copyplan::cli {

std::span<const Verb> verbs() {
  static const std::vector<Verb> all{
      plan_verb(),    crossovers_verb(), diagnose_verb(), run_verb(),          trace_verb(),
      analyze_verb(), curves_verb(),     devices_verb(),  status_verb(),       probe_verb(),
      wait_verb(),    verify_verb(),     doctor_verb(),   compare_verb(),      report_verb(),
      metrics_verb(), export_verb(),     import_verb(),   check_config_verb(),
  };
  return all;
}

std::span<const Option> global_options() {
  static const std::vector<Option> all{
      {"--socket", "PATH", "Ask the daemon on this socket. Or set COPYPLAN_SOCKET."},
      {"--db", "FILE", "Use this database without a daemon, probing first if need be. Or set COPYPLAN_DB."},
      {"--profile", "FILE", "Answer from an exported file, on any machine. Or set COPYPLAN_PROFILE."},
      {"--json", "", "Print the result as JSON."},
      {.name = "--help", .help = "Show the help.", .short_name = "-h"},
      {"--version", "", "Show the version."},
  };
  return all;
}

std::span<const ExitCode> exit_codes() {
  static constexpr auto all = std::to_array<ExitCode>({
      {0, "ok"},
      {1, "failed, or a check failed"},
      {2, "bad usage or input"},
      {3, "daemon unreachable"},
      {4, "not permitted"},
      {5, "no such device"},
      {6, "not ready"},
  });
  return all;
}

std::string synopsis_of(const Verb& verb) {
  std::string synopsis = fmt::format("copyplan {}", verb.name);
  for (const Option& option : verb.options) {
    if (option.is_command)
      return fmt::format("copyplan {} [OPTIONS] -- {} [ARGS...]", verb.name, option.name);
    if (option.required)
      synopsis += fmt::format(" {}{}{}", option.name, option.value.empty() ? "" : " ", option.value);
    if (!option.required && option.is_operand()) synopsis += fmt::format(" [{}]", option.name);
  }
  return synopsis + " [OPTIONS]";
}

}  // namespace copyplan::cli
