#pragma once

#include <functional>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

#include "base/error.hpp"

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
  std::span<const std::string> all(std::string_view name) const {
    const auto found = values_.find(name);
    return found == values_.end() ? std::span<const std::string>{} : found->second;
  }
  std::string text(std::string_view name) const { return has(name) ? all(name).front() : std::string{}; }

  // Such as parsed("--reuse", parse_count).
  template <class Parse>
  std::optional<std::invoke_result_t<Parse, std::string_view>> parsed(std::string_view name,
                                                                      Parse parse) const {
    if (!has(name)) return std::nullopt;
    return parse_option(name, all(name).front(), parse);
  }

 private:
  std::map<std::string, std::vector<std::string>, std::less<>> values_;
};

}  // namespace copyplan::cli
