#include "formats/writer.hpp"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>

#include <nlohmann/json.hpp>

#include "base/text.hpp"
#include "formats/json.hpp"

namespace copyplan {
namespace {

constexpr std::size_t longest_number = 32;

// Every one is exact in a double.
constexpr auto powers_of_ten = [] {
  std::array<double, 23> powers{1};
  for (std::size_t i = 1; i < powers.size(); ++i) powers[i] = powers[i - 1] * 10;
  return powers;
}();

bool needs_escape(char byte) { return byte < ' ' || byte > '~' || byte == '"' || byte == '\\'; }

}  // namespace

void JsonWriter::grow(std::size_t length) {
  // Only this much is zeroed at a time; the string itself doubles its capacity.
  constexpr std::size_t step = 2 * KiB;
  out_.resize(size_ + length + step);
}

template <class Number>
void JsonWriter::shortest(Number number) {
  literal("");
  char* first = room(longest_number);
  size_ += static_cast<std::size_t>(std::to_chars(first, first + longest_number, number).ptr - first);
}

void JsonWriter::value(std::uint64_t count) { shortest(count); }
void JsonWriter::value(Timestamp time) { word(format_timestamp(time)); }
void JsonWriter::value(int number) { shortest(number); }
void JsonWriter::exact(double number) { std::isfinite(number) ? shortest(number) : literal("null"); }

void JsonWriter::value(double measurement) {
  if (measurement == 0) return literal("0");
  const double magnitude = std::abs(measurement);
  const double least = powers_of_ten[digits_ - 1];
  if (!(magnitude >= 1e-12 && magnitude < least))
    return exact(magnitude >= least ? std::round(measurement) : measurement);

  // Scaling to a whole number takes a fraction of the time of to_chars with a precision.
  std::size_t decimals = 0;
  while (magnitude * powers_of_ten[decimals] < least) ++decimals;
  auto scaled = static_cast<std::uint64_t>(std::lrint(magnitude * powers_of_ten[decimals]));
  for (; decimals > 0 && scaled % 10 == 0; --decimals) scaled /= 10;

  std::array<char, longest_number> buffer;
  char* const end = buffer.data() + buffer.size();
  char* first = end;
  for (std::size_t place = 0; scaled > 0 || place <= decimals; ++place, scaled /= 10) {
    if (place == decimals && place > 0) *--first = '.';
    *--first = static_cast<char>('0' + scaled % 10);
  }
  if (measurement < 0) *--first = '-';
  literal({first, end});
}

void JsonWriter::value(std::string_view text) {
  const bool plain = std::ranges::none_of(text, [](char byte) { return needs_escape(byte); });
  plain ? word(text) : literal(dump_json(text));
}

void JsonWriter::new_line() {
  if (lines_ == Lines::one) return;
  literal("\n");
  after_value_ = false;
}

}  // namespace copyplan
