#include "cli/command_line.hpp"

#include <algorithm>
#include <cctype>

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
  const auto found = std::find_if(options.begin(), options.end(), [&](const Option& option) {
    return option.name == name || option.short_name == name;
  });
  return found == options.end() ? nullptr : &*found;
}

bool takes_value_anywhere(std::string_view word) {
  const Option* option = find_option(global_options(), word);
  for (const Verb& verb : verbs()) option = option ? option : find_option(verb.options, word);
  return option != nullptr && !option->is_flag();
}

// Removes the verb from the words. "help VERB" becomes "VERB --help".
const Verb* take_verb(Words& words) {
  std::vector<std::string_view> names;
  for (const Verb& verb : verbs()) names.push_back(verb.name);
  for (std::size_t i = 0; i < words.size(); ++i) {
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
  if (option.is_flag()) {
    if (!values.empty()) line.arguments.add(option.name, {});
    return;
  }
  for (const std::string& value : values) {
    // An unset shell variable must not quietly mean the default.
    if (value.empty() || value.starts_with("--")) refuse_missing_value(line.verb, option);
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

// Returns the words that are no options. CLI11 is not told of operands, as it would split "[720,1280,3]".
Words read_options(CommandLine& line, std::span<const Option> options, Words words) {
  CLI::App parser;
  parser.set_help_flag();
  parser.allow_extras();
  std::vector<std::pair<const Option*, const CLI::Option*>> declared;
  for (const Option& option : options) {
    if (option.is_operand()) continue;
    const auto names =
        fmt::format("{}{}{}", option.short_name, option.short_name.empty() ? "" : ",", option.name);
    CLI::Option* added = option.is_flag() ? parser.add_flag(names) : parser.add_option(names);
    declared.emplace_back(&option, added->take_all());
  }
  check_values_given(line, options, words);
  try {
    std::reverse(words.begin(), words.end());
    parser.parse(words);
  } catch (const CLI::ParseError& error) {
    refuse_usage(line.verb, error.what());
  }
  Words rest = parser.remaining();
  for (const std::string& word : rest) {
    if (looks_like_option(word)) refuse_option(line.verb, options, word);
  }
  for (const auto& [option, parsed] : declared) store_values(line, *option, parsed->results());
  return rest;
}

void store_operand(CommandLine& line, const Words& words) {
  const auto& options = line.verb->options;
  const auto operand = std::find_if(options.begin(), options.end(), std::mem_fn(&Option::is_operand));
  const std::size_t room = operand == options.end() ? 0 : operand->repeats ? words.size() : 1;
  if (words.size() > room) refuse_usage(line.verb, "unexpected argument " + in_quotes(words[room]));
  if (!words.empty()) line.arguments.add(operand->name, joined(words, " "));
}

void check_complete(const CommandLine& line) {
  for (const Option& option : line.verb->options) {
    if (!option.required || line.arguments.has(option.name)) continue;
    refuse_usage(line.verb, fmt::format("{} needs {}{}{}", line.verb->name, option.name,
                                        option.is_operand() ? "" : " ", option.value));
  }
  Words sources;
  for (const char* name : {"--socket", "--db", "--profile"}) {
    if (line.arguments.has(name)) sources.emplace_back(name);
  }
  if (sources.size() > 1) {
    refuse_usage(line.verb, joined(sources, " and ") + " each name where answers come from; give only one");
  }
}

}  // namespace

CommandLine parse_command_line(std::span<const std::string> words) {
  const auto end_of_options = std::find(words.begin(), words.end(), "--");
  Words leading(words.begin(), end_of_options);
  CommandLine line{take_verb(leading)};

  std::vector<Option> options(global_options().begin(), global_options().end());
  if (line.verb) options.insert(options.end(), line.verb->options.begin(), line.verb->options.end());
  Words operands = read_options(line, options, std::move(leading));
  if (end_of_options != words.end()) operands.insert(operands.end(), end_of_options + 1, words.end());

  if (line.arguments.has("--help") || line.arguments.has("--version")) return line;
  if (!line.verb) refuse_usage(nullptr, "a verb is needed, as in `copyplan plan 15MB`");
  store_operand(line, operands);
  check_complete(line);
  return line;
}

}  // namespace copyplan::cli
