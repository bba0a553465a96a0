#pragma once

#include <functional>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

#include "base/words.hpp"
#include "formats/request_fields.hpp"

// The command line as plain data. The parser, the help, the man page and shell completion all read it.
namespace copyplan::cli {

// The parser's error gains the option's name.
template <class Parse>
auto parse_option(std::string_view name, std::string_view text, Parse parse) {
  try {
    return parse(text);
  } catch (const Exception& error) {
    throw Exception{error.failure(), std::string{name} + ": " + error.what()};
  }
}

// What the command line gave, global options included, by each option's declared name.
class Arguments {
 public:
  void add(std::string_view name, std::string value) {
    values_[std::string{name}].push_back(std::move(value));
  }

  bool has(std::string_view name) const { return values_.contains(name); }
  bool json() const { return has("--json"); }

  // Both are empty if the option is absent.
  std::vector<std::string> all(std::string_view name) const {
    const auto found = values_.find(name);
    return found == values_.end() ? std::vector<std::string>{} : found->second;
  }
  std::string text(std::string_view name) const { return has(name) ? all(name).front() : std::string{}; }

  // Such as parsed("--reuse", parse_count).
  template <class Parse>
  std::optional<std::invoke_result_t<Parse, std::string_view>> parsed(std::string_view name,
                                                                      Parse parse) const {
    if (!has(name)) return std::nullopt;
    return parse_option(name, all(name).front(), parse);
  }

  // For an option that repeats.
  void parse_each(std::string_view name, const auto& parse) const {
    for (const std::string& text : all(name)) parse_option(name, text, parse);
  }

  // Such as named<Effort>("--effort").
  template <Named Enum>
  std::optional<Enum> named(std::string_view name) const {
    return parsed(name, [name](std::string_view text) { return parse_named<Enum>(name.substr(2), text); });
  }

 private:
  std::map<std::string, std::vector<std::string>, std::less<>> values_;
};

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

// The meaning of each exit code, from 0 up.
inline constexpr auto exit_meanings =
    spelled("ok", "failed, or a check failed", "bad usage or input", "daemon unreachable", "not permitted",
            "no such device", "not ready");

// In the order of the help.
std::span<const Verb> verbs();
std::span<const Option> global_options();

// "copyplan diagnose SIZE --took TIME [OPTIONS]".
std::string synopsis_of(const Verb& verb);

// These are defined in verbs/.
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

struct CommandLine {
  const Verb* verb = nullptr;  // Null only with --help or --version.
  Arguments arguments;
  std::string reply;  // To --help or --version, in place of running the verb.
};

// The words after the program's name. Throws bad_input.
CommandLine parse_command_line(std::span<const std::string> words);

// What the verbs that take a transfer share.
Option size_operand();
Option device_option(std::string_view help);

// The verb's own options, followed by those that describe a transfer.
std::vector<Option> with_request_options(std::vector<Option> own);

// Validated. Its size is 0 for a verb that takes none.
PlanRequest read_request(const Arguments& arguments);

// The request as options again, such as "4096 --direction d2h --reuse 4".
std::string spell_request(const PlanRequest& request);

}  // namespace copyplan::cli
