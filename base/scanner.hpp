#pragma once

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include <fmt/core.h>

#include "base/error.hpp"
#include "base/text.hpp"

// What the parsers of sizes, times and dtypes share.
namespace copyplan {

// Exact for every whole number up to max_bytes.
using Real = long double;

// Why a text has no value. parse_as adds the text itself.
struct SyntaxError {
  std::string reason;
};

inline std::string_view trimmed(std::string_view text) {
  constexpr std::string_view blank = " \t\r\n";
  text.remove_prefix(std::min(text.find_first_not_of(blank), text.size()));
  return text.substr(0, text.find_last_not_of(blank) + 1);
}

// People report a figure as "~63 GB" or "about 200 ms".
inline std::string_view without_approximation(std::string_view text) {
  for (const std::string_view mark :
       {"~", "≈", "about ", "around ", "roughly ", "approximately ", "approx.", "approx "}) {
    if (text.starts_with(mark) && text != mark) return trimmed(text.substr(mark.size()));
  }
  return text;
}

// Lower case and trimmed, with ASCII in place of typographic spaces, "×" and "µ".
inline std::string normalise_value(std::string_view text) {
  // This also bounds how deeply the parser of expressions recurses.
  constexpr std::size_t longest = 200;
  if (text.size() > longest) throw SyntaxError{"it is too long"};
  constexpr auto replacements =
      std::to_array<std::pair<std::string_view, std::string_view>>({{"\t", " "},
                                                                    {"\u00a0", " "},
                                                                    {"\u2009", " "},
                                                                    {"\u202f", " "},
                                                                    {"\ufeff", " "},
                                                                    {"×", "x"},
                                                                    {"\u00b5", "u"},
                                                                    {"\u03bc", "u"}});
  std::string plain{text};
  for (const auto& [from, to] : replacements) {
    for (auto at = plain.find(from); at != std::string::npos; at = plain.find(from, at))
      plain.replace(at, from.size(), to);
  }
  for (char& letter : plain) {
    if (letter >= 'A' && letter <= 'Z') letter = static_cast<char>(letter - 'A' + 'a');
  }
  if (trimmed(plain).empty()) throw SyntaxError{"it is empty"};
  return std::string{without_approximation(trimmed(plain))};
}

// Gives the normalised text to `parser`, and turns a SyntaxError into bad_input.
auto parse_as(std::string_view what, std::string_view text, const auto& parser) {
  try {
    return parser(normalise_value(text));
  } catch (const SyntaxError& error) {
    throw Exception{Failure::bad_input, fmt::format("bad {} {}: {}", what, in_quotes(text), error.reason)};
  }
}

// A number whose commas and points may group digits or mark decimals, depending on the writer's locale.
struct LocalNumber {
  std::optional<Real> with_decimal_point;
  std::optional<Real> with_decimal_comma;
  bool has_comma = false;

  // "1,500" is ambiguous. "1.500" is not, since programs print decimals with a point in every locale.
  bool ambiguous() const { return has_comma && with_decimal_point && with_decimal_comma; }

  // Prefers the decimal point. Throws SyntaxError if neither reading is valid.
  Real value() const {
    if (with_decimal_point) return *with_decimal_point;
    if (with_decimal_comma) return *with_decimal_comma;
    throw SyntaxError{"its digit groups are uneven"};
  }
};

inline std::size_t digits_at(std::string_view text, std::size_t place) {
  if (place >= text.size()) return 0;
  return std::min(text.find_first_not_of("0123456789", place), text.size()) - place;
}

// Groups of three, or of two before the last as in India. Underscores may go anywhere, as in Python.
inline bool well_grouped(std::string_view whole) {
  std::size_t place = digits_at(whole, 0);
  if (place == whole.size()) return true;
  const char separator = whole[place];
  if (separator != '_' && (place == 0 || place > 3 || whole.front() == '0')) return false;
  const std::size_t inner = digits_at(whole, place + 1) == 2 && place <= 2 && separator == ',' ? 2 : 3;
  while (place < whole.size()) {
    if (whole[place] != separator) return false;
    const std::size_t length = digits_at(whole, place + 1);
    place += 1 + length;
    if (separator != '_' && length != (place == whole.size() ? 3 : inner)) return false;
  }
  return true;
}

inline std::optional<Real> value_with(char decimal_mark, std::string_view number, Real scale) {
  const std::size_t split = std::min(number.find(decimal_mark), number.size());
  const std::string_view decimals = number.substr(std::min(split + 1, number.size()));
  if (digits_at(decimals, 0) != decimals.size() || !well_grouped(number.substr(0, split)))
    return std::nullopt;
  Real value = 0;
  for (const char digit : number) {
    if (digit >= '0' && digit <= '9') value = value * 10 + (digit - '0');
  }
  return value / std::pow(Real{10}, static_cast<Real>(decimals.size())) * scale;
}

// Reads normalised text from left to right, skipping spaces. It throws SyntaxError.
class Scanner {
 public:
  explicit Scanner(std::string_view text) : rest_{text} {}

  std::string_view rest() { return rest_ = trimmed(rest_); }

  bool take(std::string_view symbol) {
    if (!rest().starts_with(symbol)) return false;
    rest_.remove_prefix(symbol.size());
    return true;
  }

  void expect_end() {
    if (!rest().empty()) throw SyntaxError{"it goes wrong at " + in_quotes(rest_)};
  }

  // The letters that come next. They stop at an "x", which is the sign of multiplication.
  std::string_view word() {
    const std::string_view text = rest();
    const std::string_view letters = text.substr(0, text.find_first_not_of("abcdefghijklmnopqrstuvwyz"));
    rest_.remove_prefix(letters.size());
    return letters;
  }

  // As Python writes it: "1_024", "1.5e6", "0x1000".
  Real literal() {
    if (take("0x")) {
      std::uint64_t value = 0;
      const auto [end, failure] = std::from_chars(rest_.data(), rest_.data() + rest_.size(), value, 16);
      if (failure != std::errc{}) throw SyntaxError{"it is not a hexadecimal number in range"};
      rest_.remove_prefix(static_cast<std::size_t>(end - rest_.data()));
      if (rest_.starts_with('x')) throw SyntaxError{"a shape cannot have a dimension of 0"};
      return static_cast<Real>(value);
    }
    const std::string_view number = digits("_");
    if (const auto value = value_with('.', number, exponent())) return *value;
    throw SyntaxError{"in arithmetic, write " + in_quotes(number) + " without digit groups"};
  }

  // As people write it: "15,361,200", "15 361 200", "1.234,5", "1.5e6".
  LocalNumber local_number() {
    const std::string_view number = digits(",_' ");
    const Real scale = exponent();
    return {value_with('.', number, scale), value_with(',', number, scale),
            number.find(',') != std::string_view::npos};
  }

 private:
  // Runs of digits that are joined by a point or by one of `marks`.
  std::string_view digits(std::string_view marks) {
    if (take("-")) throw SyntaxError{"it must not be negative"};
    std::size_t end = digits_at(rest_, 0);
    while (end < rest_.size()) {
      const char mark = rest_[end];
      const std::size_t length = digits_at(rest_, end + 1);
      const bool joins = mark == '.' ? end + length > 0
                                     : end > 0 && length > 0 && marks.find(mark) != std::string_view::npos;
      if (!joins) break;
      end += 1 + length;
    }
    if (end == 0)
      throw SyntaxError{rest_.empty() ? "a number is missing at its end"
                                      : "expected a number at " + in_quotes(rest_)};
    return std::exchange(rest_, rest_.substr(end)).substr(0, end);
  }

  Real exponent() {
    const bool negative = rest_.starts_with("e-");
    const std::size_t first = negative || rest_.starts_with("e+") ? 2 : 1;
    const std::size_t length = digits_at(rest_, first);
    if (!rest_.starts_with('e') || length == 0) return 1;
    if (length > 3) throw SyntaxError{"its exponent is out of range"};
    int power = 0;
    std::from_chars(rest_.data() + first, rest_.data() + first + length, power);
    rest_.remove_prefix(first + length);
    return std::pow(Real{10}, static_cast<Real>(negative ? -power : power));
  }

  std::string_view rest_;
};

}  // namespace copyplan
