#include "base/words.hpp"

#include <algorithm>
#include <vector>

#include <fmt/core.h>

#include "base/error.hpp"
#include "base/text.hpp"

namespace copyplan {
namespace {

// Insertions, deletions, replacements and swaps of neighbours.
std::size_t edit_distance(std::string_view a, std::string_view b) {
  const std::size_t columns = b.size() + 1;
  std::vector<std::size_t> table((a.size() + 1) * columns);
  const auto cell = [&](std::size_t i, std::size_t j) -> std::size_t& { return table[i * columns + j]; };
  for (std::size_t i = 0; i <= a.size(); ++i) {
    for (std::size_t j = 0; j <= b.size(); ++j) {
      if (i == 0 || j == 0) {
        cell(i, j) = i + j;
        continue;
      }
      const std::size_t replaced = cell(i - 1, j - 1) + (a[i - 1] == b[j - 1] ? 0 : 1);
      cell(i, j) = std::min({cell(i - 1, j) + 1, cell(i, j - 1) + 1, replaced});
      if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1]) {
        cell(i, j) = std::min(cell(i, j), cell(i - 2, j - 2) + 1);
      }
    }
  }
  return table.back();
}

}  // namespace

std::string normalise_word(std::string_view word) {
  constexpr std::string_view blank = " \t\r\n";
  word.remove_prefix(std::min(word.find_first_not_of(blank), word.size()));
  std::string plain{word.substr(0, word.find_last_not_of(blank) + 1)};
  for (char& letter : plain) {
    if (letter >= 'A' && letter <= 'Z') letter = static_cast<char>(letter - 'A' + 'a');
    if (letter == '-' || letter == ' ') letter = '_';
  }
  return plain;
}

std::optional<std::string_view> nearest_word(std::string_view word, std::span<const std::string_view> valid) {
  constexpr std::size_t longest = 64;
  if (word.size() > longest) return std::nullopt;
  const std::string typed = normalise_word(word);
  std::optional<std::string_view> nearest;
  std::size_t least = longest;
  for (const std::string_view candidate : valid) {
    const std::string plain = normalise_word(candidate);
    const std::size_t distance = edit_distance(typed, plain);
    const bool slip = distance <= (std::max(typed.size(), plain.size()) + 1) / 3;
    const bool part = std::min(typed.size(), plain.size()) >= 3 &&
                      (plain.find(typed) != std::string::npos || typed.find(plain) != std::string::npos);
    if ((slip || part) && distance < least) {
      least = distance;
      nearest = candidate;
    }
  }
  return nearest;
}

std::string unknown_word(std::string_view what, std::string_view word,
                         std::span<const std::string_view> valid) {
  std::string message = fmt::format("unknown {} {}", what, in_quotes(word));
  if (const auto nearest = nearest_word(word, valid)) {
    return fmt::format("{}; did you mean {}?", message, in_quotes(*nearest));
  }
  for (std::size_t i = 0; i < valid.size(); ++i) {
    message += i == 0 ? "; use " : i + 1 == valid.size() ? " or " : ", ";
    message += printable(valid[i]);
  }
  return message;
}

std::size_t parse_word(std::string_view what, std::string_view word,
                       std::span<const std::string_view> valid) {
  auto found = std::find(valid.begin(), valid.end(), word);
  if (found == valid.end()) {
    const std::string typed = normalise_word(word);
    found = std::find_if(valid.begin(), valid.end(),
                         [&](std::string_view candidate) { return normalise_word(candidate) == typed; });
  }
  if (found == valid.end()) throw Exception{Failure::bad_input, unknown_word(what, word, valid)};
  return static_cast<std::size_t>(found - valid.begin());
}

}  // namespace copyplan
