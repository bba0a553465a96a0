#include <algorithm>
#include <cmath>

#include <fmt/core.h>

#include "base/error.hpp"
#include "base/parse.hpp"
#include "base/size_readings.hpp"
#include "base/text.hpp"

namespace copyplan {
namespace {

std::string plain_number(Real value) { return fmt::format("{:.15g}", static_cast<double>(value)); }

std::uint64_t whole_from(const Evaluated& read, std::uint64_t least) {
  if (!(read.value <= static_cast<Real>(max_bytes))) {
    throw Unreadable{"it is above the limit of " + format_count(max_bytes) + " (2**53)"};
  }
  if (read.value < 0) throw Unreadable{"it must not be negative"};
  if (read.fractional_dimension) throw Unreadable{"a dimension must be a whole number"};
  if (!is_whole(read)) throw Unreadable{"it comes to " + plain_number(read.value) + ", not a whole number"};
  const auto whole = static_cast<std::uint64_t>(std::round(read.value));
  if (whole < least) throw Unreadable{fmt::format("it must be at least {}", least)};
  return whole;
}

Evaluated only_one_of(const std::vector<Evaluated>& readings, std::string_view counted) {
  if (readings.size() == 1) return readings.front();
  std::string meanings;
  for (const Evaluated& read : readings) {
    meanings += fmt::format("{}{}{}", meanings.empty() ? "" : " or ", read.listed ? "a shape of " : "",
                            plain_number(std::round(read.value)));
  }
  throw Unreadable{fmt::format("it may mean {}{}; write {}", meanings, counted,
                               std::ranges::any_of(readings, &Evaluated::listed)
                                   ? "a shape as (3, 224, 224), and numbers without digit groups"
                                   : "it without digit groups, with a point for decimals")};
}

std::uint64_t count_elements(std::string_view plain) {
  const Evaluated read = only_one_of(size_readings(plain, BareLists::allowed), " elements");
  if (read.in_bytes) throw Unreadable{"it is in bytes already; drop --dtype, or give a count of elements"};
  return whole_from(read, 1);
}

Bytes count_bytes(std::string_view plain, Bytes least) {
  const std::vector<Evaluated> readings = size_readings(plain, BareLists::refused);
  const auto is_shape = [](const Evaluated& read) { return (read.listed || read.crossed) && !read.in_bytes; };
  if (std::ranges::all_of(readings, is_shape))
    throw Unreadable{"it is a shape, so it needs --dtype, such as --dtype float32"};
  return whole_from(only_one_of(readings, " bytes"), least);
}

template <class Reader>
auto read_as(std::string_view what, std::string_view text, const Reader& reader) {
  try {
    return reader(plain_spelling(text));
  } catch (const Unreadable& problem) {
    throw Exception{Failure::bad_input, fmt::format("bad {} {}: {}", what, in_quotes(text), problem.reason)};
  }
}

}  // namespace

Bytes parse_size(std::string_view text, std::string_view dtype) {
  if (dtype.empty())
    return read_as("size", text, [](std::string_view plain) { return count_bytes(plain, 1); });
  const int bits = parse_dtype_bits(dtype);
  return read_as("size", text, [&](std::string_view plain) {
    return whole_from({std::ceil(static_cast<Real>(count_elements(plain)) * bits / 8)}, 1);
  });
}

Bytes parse_budget(std::string_view text) {
  return read_as("size", text, [](std::string_view plain) { return count_bytes(plain, 0); });
}

std::uint64_t parse_count(std::string_view text) {
  return read_as("count", text, [](std::string_view plain) {
    const Evaluated read = only_one_of(number_readings(plain), "");
    if (read.in_bytes) throw Unreadable{"it is a size, and a count has no unit"};
    return whole_from(read, 1);
  });
}

double parse_number(std::string_view text) {
  return read_as("number", text, [](std::string_view plain) {
    const Evaluated read = evaluate_expression(plain, DecimalMark::point);
    if (read.in_bytes || read.scaled) throw Unreadable{"it must have no unit"};
    if (read.open_comma) {
      throw Unreadable{fmt::format("it may mean {} or {}; write it without the comma",
                                   plain_number(read.value),
                                   plain_number(evaluate_expression(plain, DecimalMark::comma).value))};
    }
    if (read.value < 0) throw Unreadable{"it must not be negative"};
    if (!(read.value <= static_cast<Real>(max_bytes))) throw Unreadable{"it is too large"};
    return static_cast<double>(read.value);
  });
}

}  // namespace copyplan
