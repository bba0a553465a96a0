#include "base/numeral.hpp"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <cstdint>
#include <utility>

#include "base/text.hpp"

namespace copyplan {
namespace {

constexpr std::string_view decimal_digits = "0123456789";

std::size_t digits_at(std::string_view text, std::size_t place) {
  if (place >= text.size()) return 0;
  return std::min(text.find_first_not_of(decimal_digits, place), text.size()) - place;
}

// Groups of three, or of two before the last as in India. Underscores may go anywhere, as in Python.
bool well_grouped(std::string_view whole) {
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

std::optional<Real> reading_with(std::string_view numeral, char mark) {
  const std::size_t split = std::min(numeral.find(mark), numeral.size());
  const std::string_view decimals = numeral.substr(std::min(split + 1, numeral.size()));
  if (digits_at(decimals, 0) != decimals.size() || !well_grouped(numeral.substr(0, split)))
    return std::nullopt;
  Real value = 0;
  for (const char digit : numeral) {
    if (digit >= '0' && digit <= '9') value = value * 10 + (digit - '0');
  }
  return value / std::pow(Real{10}, static_cast<Real>(decimals.size()));
}

}  // namespace

std::string_view trimmed(std::string_view text) {
  constexpr std::string_view blank = " \t\r\n";
  text.remove_prefix(std::min(text.find_first_not_of(blank), text.size()));
  return text.substr(0, text.find_last_not_of(blank) + 1);
}

std::string plain_spelling(std::string_view text) {
  // This also bounds how deeply the parser of expressions recurses.
  constexpr std::size_t longest = 200;
  if (text.size() > longest) throw Unreadable{"it is too long"};
  constexpr auto stand_ins = std::to_array<std::pair<char32_t, char>>({{'\t', ' '},
                                                                       {'\r', ' '},
                                                                       {'\n', ' '},
                                                                       {0xa0, ' '},
                                                                       {0x2009, ' '},
                                                                       {0x202f, ' '},
                                                                       {0xfeff, ' '},
                                                                       {0x2019, '\''},
                                                                       {0xd7, 'x'},
                                                                       {0xb7, '*'},
                                                                       {0x2212, '-'},
                                                                       {0xb5, 'u'},
                                                                       {0x3bc, 'u'}});
  std::string plain;
  while (!text.empty()) {
    const Utf8Character next = first_character(text);
    const std::size_t length = std::max<std::size_t>(next.length, 1);
    const auto* stand_in = std::find_if(stand_ins.begin(), stand_ins.end(),
                                        [&](const auto& pair) { return pair.first == next.code; });
    if (stand_in != stand_ins.end()) {
      plain += stand_in->second;
    } else if (next.code >= 'A' && next.code <= 'Z') {
      plain += static_cast<char>(next.code - 'A' + 'a');
    } else {
      plain += text.substr(0, length);
    }
    text.remove_prefix(length);
  }
  plain.erase(0, plain.find_first_not_of(' '));
  plain.erase(plain.find_last_not_of(' ') + 1);
  if (plain.empty()) throw Unreadable{"it is empty"};
  return plain;
}

void Scanner::skip_spaces() { rest_.remove_prefix(std::min(rest_.find_first_not_of(' '), rest_.size())); }

bool Scanner::at_end() {
  skip_spaces();
  return rest_.empty();
}

bool Scanner::take(std::string_view symbol) {
  skip_spaces();
  if (!rest_.starts_with(symbol)) return false;
  rest_.remove_prefix(symbol.size());
  return true;
}

// Spaces are passed over everywhere, so as a separator they show only in that another number follows.
bool Scanner::take_separator() {
  if (separator_ != " ") return !separator_.empty() && take(separator_);
  skip_spaces();
  return digits_at(rest_, 0) > 0;
}

void Scanner::expect_end() {
  if (!at_end()) throw Unreadable{"it goes wrong at " + in_quotes(rest_)};
}

std::string_view Scanner::next_word() {
  skip_spaces();
  return rest_.substr(0, rest_.find_first_not_of("abcdefghijklmnopqrstuvwyz"));
}

std::string_view Scanner::take_digits() {
  std::size_t end = digits_at(rest_, 0);
  while (end < rest_.size() && rest_.substr(end, 1) != separator_) {
    const char separator = rest_[end];
    const std::size_t length = digits_at(rest_, end + 1);
    const bool joins = separator == '.'   ? end + length > 0
                       : separator == ' ' ? end > 0 && length == 3
                                          : end > 0 && length > 0 &&
                                                (separator == ',' || separator == '_' || separator == '\'');
    if (!joins) break;
    end += 1 + length;
  }
  const std::string_view digits = rest_.substr(0, end);
  rest_.remove_prefix(end);
  return digits;
}

Real Scanner::take_exponent() {
  if (!rest_.starts_with('e')) return 1;
  const bool negative = rest_.starts_with("e-");
  const std::size_t first = negative || rest_.starts_with("e+") ? 2 : 1;
  const std::size_t length = digits_at(rest_, first);
  if (length == 0) return 1;
  if (length > 3) throw Unreadable{"its exponent is out of range"};
  met_exponent_ = true;
  int exponent = 0;
  std::from_chars(rest_.data() + first, rest_.data() + first + length, exponent);
  rest_.remove_prefix(first + length);
  return std::pow(Real{10}, static_cast<Real>(negative ? -exponent : exponent));
}

Real Scanner::numeral() {
  if (take("-")) throw Unreadable{"it must not be negative"};
  if (take("0x")) {
    std::uint64_t value = 0;
    const auto [end, failure] = std::from_chars(rest_.data(), rest_.data() + rest_.size(), value, 16);
    if (failure != std::errc{}) throw Unreadable{"it is not a hexadecimal number in range"};
    rest_.remove_prefix(static_cast<std::size_t>(end - rest_.data()));
    if (rest_.starts_with('x')) throw Unreadable{"a shape cannot have a dimension of 0"};
    return static_cast<Real>(value);
  }
  const std::string_view digits = take_digits();
  if (digits.empty()) {
    throw Unreadable{rest_.empty() ? "a number is missing at its end"
                                   : "expected a number at " + in_quotes(rest_)};
  }
  // Only a digit group is padded, as in "1,024".
  if (!separator_.empty() && digits.starts_with('0') && digits_at(digits, 0) > 1)
    throw Unreadable{"the dimension " + in_quotes(digits) + " starts with a zero"};
  const auto by_point = reading_with(digits, '.');
  const auto by_comma = reading_with(digits, ',');
  if (!by_point && !by_comma) throw Unreadable{"the digit groups of " + in_quotes(digits) + " are uneven"};
  if (by_point && by_comma && digits.find(',') != std::string_view::npos) met_open_comma_ = true;
  const bool use_point = by_point && (mark_ == DecimalMark::point || !by_comma);
  return (use_point ? *by_point : *by_comma) * take_exponent();
}

}  // namespace copyplan
