#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "cli/arguments.hpp"

// The command line as plain data. The parser, the help, the man page and shell completion all read it.
namespace copyplan::cli {

struct Option {
  std::string name;        // "--device", or "SIZE" for the verb's one operand.
  std::string_view value;  // Such as "N"; empty for a flag or an operand. FILE and PATH complete as files.
  std::string_view help;
  std::vector<std::string_view> choices;  // Offered by completion; the verb itself checks the value.
  std::string_view short_name;            // Such as "-o".
  bool required = false;
  bool repeats = false;     // An operand that repeats takes every further word, each as it is.
  bool is_command = false;  // Its first word ends the options, so that the program's own are never taken.

  bool is_operand() const { return !name.starts_with('-'); }
  bool is_flag() const { return !is_operand() && value.empty(); }
};

struct Example {
  std::string_view purpose;
  std::string_view command;  // Whole, such as "copyplan plan 15MB".
};

struct Verb {
  std::string_view name;
  std::string_view summary;      // One line, for the list of verbs.
  std::string_view description;  // One paragraph; it is wrapped when shown.
  std::vector<Option> options;
  std::vector<Example> examples;
  int (*run)(const Arguments&) = nullptr;  // Returns the exit code, or throws Error.
};

struct ExitCode {
  int code = 0;
  std::string_view meaning;
};

// In the order of the help.
std::span<const Verb> verbs();
std::span<const Option> global_options();
std::span<const ExitCode> exit_codes();

// "copyplan diagnose SIZE --took TIME [OPTIONS]".
std::string synopsis_of(const Verb& verb);

// Each is defined in the file of its name.
Verb plan_verb();
Verb crossovers_verb();
Verb diagnose_verb();
Verb run_verb();
Verb trace_verb();
Verb analyze_verb();
Verb curves_verb();
Verb devices_verb();
Verb status_verb();
Verb probe_verb();
Verb wait_verb();
Verb verify_verb();
Verb doctor_verb();
Verb compare_verb();
Verb report_verb();
Verb metrics_verb();
Verb export_verb();
Verb import_verb();
Verb check_config_verb();

}  // namespace copyplan::cli
