#include "cli/verb.hpp"

#include <algorithm>
#include <cctype>
#include <utility>

#include <fmt/core.h>
#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>

#include "base/text.hpp"
#include "base/words.hpp"
#include "cli/render/output.hpp"

namespace copyplan::cli {
namespace {

using Words = std::vector<std::string>;

[[noreturn]] void refuse_usage(const Verb* verb, const std::string& problem) {
  const std::string help = verb ? fmt::format("copyplan {} --help", verb->name) : "copyplan --help";
  throw Exception{Failure::bad_input, fmt::format("{} (see `{}`)", problem, help)};
}

// A negative number is an operand, so that its own parser can say what is wrong with it.
bool looks_like_option(std::string_view word) {
  return word.size() > 1 && word[0] == '-' && std::isdigit(static_cast<unsigned char>(word[1])) == 0;
}

const Option* find_option(std::span<const Option> options, std::string_view name) {
  const auto found = std::ranges::find_if(
      options, [&](const Option& each) { return each.name == name || each.short_name == name; });
  return found == options.end() ? nullptr : &*found;
}

bool takes_value_anywhere(std::string_view word) {
  const Option* option = find_option(global_options(), word);
  for (const Verb& verb : verbs()) option = option ? option : find_option(verb.options, word);
  return option != nullptr && !option->is_flag();
}

// Removes the verb from the words. "help VERB" becomes "VERB --help". CLI11 cannot find the verb itself,
// since a verb's own options may come before it.
const Verb* take_verb(Words& words) {
  std::vector<std::string_view> names;
  for (const Verb& verb : verbs()) names.push_back(verb.name);
  for (std::size_t i = 0; i < words.size() && words[i] != "--"; ++i) {
    if (words[i] == "help") {
      words[i] = "--help";
    } else if (looks_like_option(words[i])) {
      if (takes_value_anywhere(words[i])) ++i;
    } else if (const auto found = std::find(names.begin(), names.end(), words[i]); found != names.end()) {
      words.erase(words.begin() + static_cast<std::ptrdiff_t>(i));
      return &verbs()[found - names.begin()];
    } else if (std::isdigit(static_cast<unsigned char>(words[i][0])) != 0) {
      refuse_usage(nullptr, fmt::format("a verb must come first, as in `copyplan plan {}`", words[i]));
    } else {
      refuse_usage(nullptr, unknown_word("verb", words[i], names));
    }
  }
  return nullptr;
}

[[noreturn]] void refuse_option(const Verb* verb, std::span<const Option> options, std::string_view word) {
  word = word.substr(0, word.find('='));
  std::vector<std::string_view> names;
  for (const Option& option : options) {
    if (!option.is_operand()) names.push_back(option.name);
  }
  const auto nearest = nearest_word(word, names);
  refuse_usage(verb, fmt::format("unknown option {}{}", in_quotes(word),
                                 nearest ? fmt::format("; did you mean {}?", *nearest) : ""));
}

[[noreturn]] void refuse_missing_value(const Verb* verb, const Option& option) {
  refuse_usage(verb, fmt::format("{} needs a value: {}", option.name, option.value));
}

void store_values(CommandLine& line, const Option& option, const Words& values) {
  for (const std::string& value : values) {
    // An unset shell variable must not quietly mean the default.
    if (!option.value.empty() && (value.empty() || value.starts_with("--")))
      refuse_missing_value(line.verb, option);
    if (!option.repeats && value != values.front()) {
      refuse_usage(line.verb, fmt::format("{} is given twice, as {} and as {}", option.name,
                                          in_quotes(values.front()), in_quotes(value)));
    }
    line.arguments.add(option.name, value);
  }
}

// CLI11 would take the next word for the value of "--device=", and its messages name no remedy.
void check_values_given(const CommandLine& line, std::span<const Option> options, const Words& words) {
  for (const std::string& word : words) {
    if (word == "--") return;
    const std::size_t equals = word.find('=');
    const Option* option = looks_like_option(word) ? find_option(options, word.substr(0, equals)) : nullptr;
    if (option == nullptr) continue;
    if (option->is_flag()) {
      if (equals != std::string::npos)
        refuse_usage(line.verb, fmt::format("{} takes no value", option->name));
    } else if (equals == word.size() - 1 || (equals == std::string::npos && &word == &words.back())) {
      refuse_missing_value(line.verb, *option);
    }
  }
}

// CLI11's layout, wrapped to the terminal.
class HelpFormatter final : public CLI::Formatter {
 public:
  std::string make_help(const CLI::App* app, std::string /*name*/, CLI::AppFormatMode mode) const override {
    std::string text = make_subcommands(app, mode) + make_positionals(app) + make_groups(app, mode);
    // CLI11 leaves two blank lines between groups of options.
    if (const std::size_t gap = text.find("\n\n\n"); gap != std::string::npos) text.erase(gap, 1);
    return text + '\n' + make_footer(app);
  }
  std::string make_option(const CLI::Option* option, bool /*is_positional*/) const override {
    const std::string alias = option->get_snames().empty() ? "" : '-' + option->get_snames().front() + ", ";
    return entry(alias + option->get_name() + ' ' + option->get_option_text(), option->get_description());
  }
  std::string make_subcommand(const CLI::App* verb) const override {
    return entry(verb->get_name(), verb->get_description());
  }

 private:
  static std::string entry(std::string_view term, std::string_view text) {
    return wrapped(fmt::format("  {:<20}  ", term), text);
  }
};

std::string examples_text(const std::vector<Example>& examples) {
  std::string text = "Examples:";
  for (const Example& example : examples)
    text += fmt::format("\n  # {}\n  {}", example.purpose, example.command);
  return text;
}

std::string help_for(CLI::App& parser, const Verb* verb) {
  const auto formatter = std::make_shared<HelpFormatter>();
  formatter->label("Positionals", "Operands");
  parser.formatter(formatter);
  if (verb) {
    return fmt::format("Usage: {}\n\n{}{}", synopsis_of(*verb), wrapped("", verb->description),
                       parser.footer(examples_text(verb->examples))->help());
  }
  for (const Verb& each : verbs())
    parser.add_subcommand(std::string{each.name}, std::string{each.summary})->group("Verbs");
  parser.footer(examples_text({
      {"How should I upload 15 MB?", "copyplan plan 15MB"},
      {"Why did that download take so long?", "copyplan diagnose 1GiB --direction d2h --took 650ms"},
      {"A verb's options and examples", "copyplan plan --help"},
  }));
  Words codes;
  for (const auto meaning : exit_meanings) codes.push_back(fmt::format("{} {}", codes.size(), meaning));
  return "Usage: copyplan [--socket PATH | --db FILE | --profile FILE] VERB [OPTIONS] [--json]\n\n" +
         wrapped(
             "",
             "Measures how this host moves bytes to and from its GPUs, and tells you the best way to move "
             "yours. Answers come from the system's daemon if it runs, else from a database of your own.") +
         parser.help() + '\n' + wrapped("Exit codes: ", joined(codes, "; ") + '.');
}

void declare(CLI::App& parser, std::span<const Option> options) {
  parser.set_help_flag();
  parser.allow_extras();
  for (const Option& option : options) {
    const std::string names =
        option.short_name.empty() ? option.name : fmt::format("{},{}", option.short_name, option.name);
    CLI::Option* added = option.is_flag() ? parser.add_flag(names) : parser.add_option(names);
    added->description(std::string{option.help})->option_text(std::string{option.value});
    added->required(option.required)->take_all();
    if (find_option(global_options(), option.name)) added->group("Global options, before or after the verb");
  }
  // Each names where answers come from.
  parser.get_option("--socket")->excludes("--db", "--profile");
  parser.get_option("--db")->excludes("--profile");
}

// An operand is declared as one word, since CLI11 would split "[720,1280,3]" for one that takes several.
void store_further_words(CommandLine& line, std::span<const Option> options, const Words& words) {
  const auto operand = std::ranges::find_if(options, &Option::is_operand);
  bool options_ended = false;
  for (const std::string& word : words) {
    if (word == "--" && !std::exchange(options_ended, true)) continue;
    if (!options_ended && looks_like_option(word)) refuse_option(line.verb, options, word);
    if (operand == options.end() || !operand->repeats)
      refuse_usage(line.verb, "unexpected argument " + in_quotes(word));
    line.arguments.add(operand->name, word);
  }
}

// Removes the program and its arguments from the words.
Words take_command(std::span<const Option> options, Words& words) {
  auto first = words.begin();
  while (first != words.end() && *first != "--" && looks_like_option(*first)) {
    const Option* option = find_option(options, *first++);
    if (option != nullptr && !option->is_flag() && first != words.end() && *first != "--") ++first;
  }
  Words command(first != words.end() && *first == "--" ? first + 1 : first, words.end());
  words.erase(first, words.end());
  return command;
}

}  // namespace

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

CommandLine parse_command_line(std::span<const std::string> words) {
  Words rest(words.begin(), words.end());
  CommandLine line{take_verb(rest)};
  std::vector<Option> options = line.verb ? line.verb->options : std::vector<Option>{};
  options.insert(options.end(), global_options().begin(), global_options().end());
  const auto program = std::ranges::find_if(options, &Option::is_command);
  const Words command = program == options.end() ? Words{} : take_command(options, rest);
  for (const std::string& word : command) line.arguments.add(program->name, word);
  if (!command.empty()) program->required = false;  // The parser never sees it.
  check_values_given(line, options, rest);

  CLI::App parser;
  declare(parser, options);
  std::string problem;  // It waits, since an unknown option or a call for help explains more.
  try {
    parser.parse(Words(rest.rbegin(), rest.rend()));
  } catch (const CLI::ParseError& error) {
    problem = error.what();
  }
  for (const Option& option : options) store_values(line, option, parser.get_option(option.name)->results());
  if (line.arguments.has("--version")) return {.reply = "copyplan " COPYPLAN_CLI_VERSION "\n"};
  if (line.arguments.has("--help")) return {.reply = help_for(parser, line.verb)};
  store_further_words(line, options, parser.remaining());
  if (!line.verb) problem = "a verb is needed, as in `copyplan plan 15MB`";
  if (!problem.empty()) refuse_usage(line.verb, problem);
  return line;
}

}  // namespace copyplan::cli
