#include <fmt/core.h>

#include "cli/verb.hpp"
#include "manual.hpp"

namespace copyplan::cli {
namespace {

std::string spaced(std::span<const std::string_view> words) {
  std::string text;
  for (const std::string_view word : words) text += fmt::format("{}{}", text.empty() ? "" : " ", word);
  return text;
}

// What stands for the option's value: its choices, or one of the marks that completion.bash knows.
std::string offer_for(const Option& option) {
  if (option.is_command) return "@command";
  const std::string_view value = option.is_operand() ? option.name : option.value;
  if (value == "FILE" || value == "PATH" || value == "EXPORT") return "@file";
  if (value == "D") return "@device";
  return spaced(option.choices);
}

// The arms of a `case` over "VERB OPTION". In the place of an option, "operand" and "options" ask for those.
std::string case_arms(std::string_view verb, std::span<const Option> options) {
  std::string arms;
  std::vector<std::string_view> names;
  const auto add = [&](std::string_view key, std::string_view offer) {
    arms += fmt::format("    '{} {}') offer='{}' ;;\n", verb, key, offer);
  };
  for (const Option& option : options) {
    if (option.is_operand()) {
      add("operand", offer_for(option));
      continue;
    }
    names.push_back(option.name);
    if (option.is_flag()) continue;
    add(option.name, offer_for(option));
    if (!option.short_name.empty()) add(option.short_name, offer_for(option));
  }
  add("options", spaced(names));
  return arms;
}

}  // namespace

std::string bash_completion() {
  std::string arms = case_arms("", global_options());
  std::vector<std::string_view> names;
  for (const Verb& verb : verbs()) {
    names.push_back(verb.name);
    arms += case_arms(verb.name, verb.options);
  }
  return fmt::format(
      "_copyplan_table() {{\n  case $1 in\n    ' operand') offer='{}' ;;\n{}    *) return 1 ;;\n  esac\n}}\n",
      spaced(names), arms);
}

}  // namespace copyplan::cli
