#pragma once

#include <algorithm>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/error.hpp"
#include "base/names.hpp"

namespace copyplan {

// Lower case, trimmed, and with "_" for every "-" and space.
std::string normalise_word(std::string_view word);

// The valid word that `word` is most likely a slip for, if any is close.
std::optional<std::string_view> nearest_word(std::string_view word, std::span<const std::string_view> valid);

// Such as: unknown goal "tme"; did you mean "time"? Without a close word, it lists the valid ones.
std::string unknown_word(std::string_view what, std::string_view word,
                         std::span<const std::string_view> valid);

// The word's index, whatever its case. Throws bad_input with unknown_word's message.
std::size_t parse_word(std::string_view what, std::string_view word, std::span<const std::string_view> valid);

// A value with several spellings.
template <class Value>
struct Synonyms {
  Value value;
  std::string_view spellings;  // Separated by spaces.
};

// Adds the spellings that did not match to `passed`.
template <class Value>
std::optional<Value> look_up(std::span<const Synonyms<Value>> table, std::string_view word,
                             std::vector<std::string_view>& passed) {
  for (const Synonyms<Value>& entry : table) {
    for (std::string_view rest = entry.spellings; !rest.empty();) {
      const std::string_view spelling = rest.substr(0, rest.find(' '));
      if (spelling == word) return entry.value;
      passed.push_back(spelling);
      rest.remove_prefix(std::min(spelling.size() + 1, rest.size()));
    }
  }
  return std::nullopt;
}

// Suggests the nearest of `all`, else lists the `usual` ones.
[[noreturn]] inline void refuse_word(std::string_view what, std::string_view word,
                                     std::span<const std::string_view> all,
                                     std::span<const std::string_view> usual) {
  throw Exception{Failure::bad_input, unknown_word(what, word, nearest_word(word, all) ? all : usual)};
}

// Such as parse_named<Memory>("kind of memory", "Pinned").
template <Named Enum>
Enum parse_named(std::string_view what, std::string_view word) {
  constexpr auto names = names_of(Enum{});
  return static_cast<Enum>(parse_word(what, word, names));
}

}  // namespace copyplan
