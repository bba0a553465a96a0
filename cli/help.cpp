#include "cli/help.hpp"

#include <array>

#include <fmt/core.h>

#include "cli/render/output.hpp"

namespace copyplan::cli {
namespace {

void print_entry(std::string_view term, std::string_view text) {
  print_wrapped(fmt::format("  {:<20}  ", term), text);
}

void print_options(std::string_view heading, std::span<const Option> options) {
  if (options.empty()) return;
  print_line();
  print_line(heading);
  for (const Option& option : options) {
    const std::string alias = option.short_name.empty() ? "" : fmt::format("{}, ", option.short_name);
    print_entry(fmt::format("{}{} {}", alias, option.name, option.value), option.help);
  }
}

void print_examples(std::span<const Example> examples) {
  print_line();
  print_line("Examples:");
  for (const Example& example : examples) {
    print_line(fmt::format("  # {}", example.purpose));
    print_line(fmt::format("  {}", example.command));
  }
}

}  // namespace

std::string synopsis_of(const Verb& verb) {
  std::string synopsis = fmt::format("copyplan {}", verb.name);
  for (const Option& option : verb.options) {
    if (option.required)
      synopsis += fmt::format(" {}{}{}", option.name, option.value.empty() ? "" : " ", option.value);
    if (!option.required && option.is_operand()) synopsis += fmt::format(" [{}]", option.name);
  }
  return synopsis + " [OPTIONS]";
}

void print_overview() {
  print_line("Usage: copyplan [--socket PATH | --db FILE | --profile FILE] VERB [OPTIONS] [--json]");
  print_line();
  print_wrapped("",
                "Measures how this host moves bytes to and from its GPUs, and tells you the best way to move "
                "yours. Answers come from the system's daemon if it runs, else from a database of your own.");
  print_line();
  print_line("Verbs:");
  for (const Verb& verb : verbs()) print_entry(verb.name, verb.summary);
  print_options("Global options, before or after the verb:", global_options());
  print_examples(std::to_array<Example>({
      {"How should I upload 15 MB?", "copyplan plan 15MB"},
      {"Why did that download take so long?", "copyplan diagnose 1GiB --direction d2h --took 650ms"},
      {"A verb's options and examples", "copyplan plan --help"},
  }));
  std::vector<std::string> codes;
  for (const ExitCode& exit : exit_codes()) codes.push_back(fmt::format("{} {}", exit.code, exit.meaning));
  print_line();
  print_wrapped("Exit codes: ", joined(codes, "; ") + ".");
}

void print_help(const Verb& verb) {
  print_line("Usage: " + synopsis_of(verb));
  print_line();
  print_wrapped("", verb.description);
  print_options("Options:", verb.options);
  print_options("Global options:", global_options());
  print_examples(verb.examples);
}

}  // namespace copyplan::cli
