#pragma once

#include <optional>
#include <string>
#include <string_view>

// What the parsers of sizes and times share.
namespace copyplan {

// Exact for every whole number up to max_bytes, with room to spare.
using Real = long double;

// Which character marks the decimals, where a numeral such as "1,500" leaves that open.
enum class DecimalMark { point, comma };

// Why a text has no value. The caller adds the text itself.
struct Unreadable {
  std::string reason;
};

std::string_view trimmed(std::string_view text);

// Lower case and trimmed, with ASCII in place of typographic spaces, apostrophes, "×" and "µ".
std::string plain_spelling(std::string_view text);

// Reads a plain spelling from left to right, passing over spaces. It throws Unreadable.
class Scanner {
 public:
  // `separator` stands between the dimensions of a shape, so it never groups digits or marks decimals.
  Scanner(std::string_view text, DecimalMark mark, std::string_view separator = {})
      : rest_{text}, mark_{mark}, separator_{separator} {}

  bool at_end();
  bool take(std::string_view symbol);
  bool take_separator();
  void expect_end();

  // The letters that come next, which stay unread. An "x" is the sign of multiplication, so none starts with
  // it.
  std::string_view next_word();

  // With digit groups, decimals and an exponent, or in hexadecimal.
  Real numeral();

  // Whether a numeral so far had a second reading because of a comma.
  bool met_open_comma() const { return met_open_comma_; }
  bool met_exponent() const { return met_exponent_; }

 private:
  void skip_spaces();
  std::string_view take_digits();
  Real take_exponent();

  std::string_view rest_;
  DecimalMark mark_;
  std::string_view separator_;
  bool met_open_comma_ = false;
  bool met_exponent_ = false;
};

}  // namespace copyplan
