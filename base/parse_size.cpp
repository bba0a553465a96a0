#include <algorithm>
#include <cmath>

#include <fmt/core.h>

#include "base/error.hpp"
#include "base/expression.hpp"
#include "base/parse.hpp"
#include "base/text.hpp"

namespace copyplan {
namespace {

std::string plain_number(Real value) { return fmt::format("{:.15g}", static_cast<double>(value)); }

bool is_whole(const Evaluated& read) {
  return read.scaled || std::abs(read.value - std::round(read.value)) <= std::max(1e-9L, read.value * 1e-18L);
}

std::uint64_t whole_from(const Evaluated& read, std::uint64_t least) {
  if (!(read.value <= static_cast<Real>(max_bytes))) {
    throw Unreadable{"it is above the limit of " + format_count(max_bytes) + " (2**53)"};
  }
  if (read.value < 0) throw Unreadable{"it must not be negative"};
  if (!is_whole(read)) throw Unreadable{"it comes to " + plain_number(read.value) + ", not a whole number"};
  const auto whole = static_cast<std::uint64_t>(std::round(read.value));
  if (whole < least) throw Unreadable{fmt::format("it must be at least {}", least)};
  return whole;
}

// Settles what a comma or a point in a whole quantity means.
Evaluated only_reading(std::string_view plain, std::string_view counted) {
  const Evaluated by_point = evaluate_expression(plain, DecimalMark::point);
  if (plain.find_first_of(",.") == std::string_view::npos) return by_point;
  const Evaluated by_comma = evaluate_expression(plain, DecimalMark::comma);
  if (by_comma.value == by_point.value || !is_whole(by_comma)) return by_point;

  // Nobody counts bytes to three decimals, so a bare "1,000" or "1.500" has digit groups.
  // ConcurrentWork a unit or an operator, a point marks decimals as it does in every programming language.
  const bool bare = by_point.lone && !by_point.scaled;
  if (by_point.open_comma == bare) return by_point;
  if (!is_whole(by_point)) return by_comma;
  throw Unreadable{fmt::format(
      "it may mean {} or {}{}; write it without digit groups, with a point for decimals",
      plain_number(std::round(by_point.value)), plain_number(std::round(by_comma.value)), counted)};
}

// The product of a list such as "720, 1280, 3" or "1024,", if the text is one.
std::optional<Real> product_of_list(std::string_view list) {
  Real product = 1;
  while (!list.empty()) {
    const std::size_t comma = std::min(list.find(','), list.size());
    std::string_view item = list.substr(0, comma);
    list.remove_prefix(std::min(comma + 1, list.size()));
    item.remove_prefix(std::min(item.find_first_not_of(' '), item.size()));
    item = item.substr(0, item.find_last_not_of(' ') + 1);
    if (item.empty() || item.find_first_not_of("0123456789") != std::string_view::npos) return std::nullopt;
    if (item.size() > 1 && item.front() == '0') return std::nullopt;
    product *= Scanner{item, DecimalMark::point}.numeral();
  }
  return product;
}

// "(720,1280,3)", "[64]" or "torch.Size([1, 17])".
std::optional<Real> bracketed_shape(std::string_view plain) {
  constexpr std::string_view torch = "torch.size(";
  if (plain.starts_with(torch) && plain.ends_with(')')) {
    plain = plain.substr(torch.size(), plain.size() - torch.size() - 1);
  }
  const bool tuple =
      plain.starts_with('(') && plain.ends_with(')') && plain.find(',') != std::string_view::npos;
  const bool list = plain.starts_with('[') && plain.ends_with(']') && plain.size() > 2;
  return tuple || list ? product_of_list(plain.substr(1, plain.size() - 2)) : std::nullopt;
}

std::optional<Real> grouped_number(std::string_view plain) {
  try {
    const Evaluated read = evaluate_expression(plain, DecimalMark::point);
    return is_whole(read) ? std::optional{read.value} : std::nullopt;
  } catch (const Unreadable&) {
    return std::nullopt;
  }
}

std::uint64_t count_elements(std::string_view plain) {
  if (const auto shape = bracketed_shape(plain)) return whole_from({*shape}, 1);
  if (const auto shape = plain.find(',') == std::string_view::npos ? std::nullopt : product_of_list(plain)) {
    const auto number = grouped_number(plain);
    if (!number) return whole_from({*shape}, 1);
    throw Unreadable{
        fmt::format("it may mean {} elements or a shape of {}; write the shape in brackets, or the "
                    "number without commas",
                    plain_number(*number), plain_number(*shape))};
  }
  const Evaluated read = only_reading(plain, " elements");
  if (read.in_bytes) throw Unreadable{"it is in bytes already; drop --dtype, or give a count of elements"};
  return whole_from(read, 1);
}

Bytes count_bytes(std::string_view plain, Bytes least) {
  const auto needs_dtype = [] {
    return Unreadable{"it is a shape, so it needs --dtype, such as --dtype float32"};
  };
  if (bracketed_shape(plain)) throw needs_dtype();
  const Evaluated read = only_reading(plain, " bytes");
  if (read.crossed && !read.in_bytes) throw needs_dtype();
  return whole_from(read, least);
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
    const Evaluated read = only_reading(plain, "");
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
