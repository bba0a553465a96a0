#pragma once

#include <optional>
#include <string>
#include <string_view>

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

std::string_view trimmed(std::string_view text);

// Lower case and trimmed, with ASCII in place of typographic spaces, "×" and "µ".
std::string normalise_value(std::string_view text);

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
  Real value() const;  // Prefers the decimal point. Throws SyntaxError if neither reading is valid.
};

// Reads normalised text from left to right, skipping spaces. It throws SyntaxError.
class Scanner {
 public:
  explicit Scanner(std::string_view text) : rest_{text} {}

  std::string_view rest();
  bool take(std::string_view symbol);
  void expect_end();

  // The letters that come next. They stop at an "x", which is the sign of multiplication.
  std::string_view word();

  // As Python writes it: "1_024", "1.5e6", "0x1000".
  Real literal();

  // As people write it: "15,361,200", "15 361 200", "1.234,5", "1.5e6".
  LocalNumber local_number();

 private:
  std::string_view digits(std::string_view marks);
  Real exponent();

  std::string_view rest_;
};

}  // namespace copyplan
