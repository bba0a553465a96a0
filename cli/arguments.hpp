#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

#include "base/words.hpp"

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

}  // namespace copyplan::cli
