#include <algorithm>
#include <cmath>

#include "base/names.hpp"
#include "base/parse.hpp"
#include "base/scanner.hpp"

// A size is either one number as people write it, with a unit or without, or an expression as Python writes
// it. Digit groups and decimal commas belong to the first alone: in the second, a comma separates dimensions.
namespace copyplan {
namespace {

struct Quantity {
  Real value = 0;
  bool in_bytes = false;  // It has a unit such as "MB" or "bytes", as opposed to "M".
  bool scaled = false;    // It has a unit above one byte, so the value may be rounded.
  bool is_shape = false;
};

bool contains(std::string_view text, std::string_view part) {
  return text.find(part) != std::string_view::npos;
}
bool is_whole(Real value) { return std::abs(value - std::round(value)) <= std::max(1e-9L, value * 1e-18L); }
std::string plain_number(Real value) { return fmt::format("{:.15g}", static_cast<double>(value)); }

Quantity size_unit(std::string_view word) {
  const auto means_bytes = [](std::string_view rest) {
    return rest == "b" || rest == "byte" || rest == "bytes";
  };
  if (word.empty() || means_bytes(word)) return {1, !word.empty()};
  Real decimal = 1;
  Real binary = 1;
  for (const std::string_view prefix : spelled("kilo", "mega", "giga", "tera", "peta")) {
    decimal *= 1000;
    binary *= 1024;
    if (word.front() != prefix.front()) continue;
    const std::string_view rest = word.substr(1);
    if (rest.empty() || rest == "i") return {binary, false, true};
    if (rest == "ib") return {binary, true, true};
    if (means_bytes(word.starts_with(prefix) ? word.substr(prefix.size()) : rest))
      return {decimal, true, true};
  }
  if (word.ends_with("bit") || word.ends_with("bits")) throw SyntaxError{"sizes are in bytes, never bits"};
  throw SyntaxError{"unknown unit " + in_quotes(word) + "; use B, KB, MB, GB, TB, or KiB, MiB, GiB, TiB"};
}

// Arithmetic with C's precedence for << + - * / and Python's **. A shape counts as its dimensions' product.
class ExpressionParser {
 public:
  explicit ExpressionParser(std::string_view text) : text_{text}, scanner_{text} {}

  Quantity parse() {
    result_.value = shift();
    if (scanner_.rest().starts_with(','))
      throw SyntaxError{"in arithmetic, write numbers without commas, and a shape as (3, 224, 224)"};
    scanner_.expect_end();
    result_.in_bytes = byte_units_ > 0;
    if (has_list_ && result_.in_bytes) throw SyntaxError{"a shape counts elements, not bytes"};
    // The point of "1.600x900" and the first comma of "(1,280, 720)" or "(1,500+500)*4" may group digits.
    if (result_.is_shape && !result_.in_bytes && contains(text_, "."))
      throw SyntaxError{"a dimension must be a whole number, without digit groups"};
    const auto occurs = [&](std::string_view sign) { return contains(text_, sign); };
    if (has_unspaced_comma_ && std::ranges::any_of(spelled(", ", "+", "-", "/", "<<", ")**", ")^"), occurs))
      throw SyntaxError{
          "a comma may group digits or separate dimensions; write a shape as (3, 224, 224), and numbers "
          "without commas"};
    return result_;
  }

 private:
  bool at_digit() { return scanner_.rest().find_first_of("0123456789") == 0; }

  // NumPy prints an array of dimensions as "[3 224 224]".
  bool take_separator(std::string_view closer) {
    const std::string_view rest = scanner_.rest();
    if (!scanner_.take(",")) return closer == "]" && !contains(text_, ",") && at_digit();
    has_unspaced_comma_ |= rest.find_first_of("0123456789") == 1;
    return true;
  }

  Real brackets(std::string_view closer) {
    std::string_view rest = scanner_.rest();
    Real elements = shift();
    while (take_separator(closer)) {
      has_list_ = result_.is_shape = true;
      refuse_padded(rest);
      rest = scanner_.rest();
      if (rest.starts_with(closer)) break;  // As in "(1024,)".
      refuse_padded(rest);
      elements = dimension(elements) * dimension(shift());
    }
    if (scanner_.take(closer)) {
      result_.is_shape |= closer == "]";
      return elements;
    }
    scanner_.expect_end();
    throw SyntaxError{"a " + in_quotes(closer) + " is missing"};
  }

  // Only a digit group starts with a zero, as in "(1,024, 768)".
  static void refuse_padded(std::string_view rest) {
    if (rest.starts_with('0') && rest.find_first_of("0123456789", 1) == 1)
      throw SyntaxError{"a dimension starts with a zero; write it without digit groups"};
  }

  static Real dimension(Real value) {
    if (value < 0 || !is_whole(value))
      throw SyntaxError{"a dimension must be a whole number, and not negative"};
    return value;
  }

  Real shift() {
    Real value = sum();
    while (scanner_.take("<<")) {
      const Real places = sum();
      if (places != std::floor(places) || places < 0) throw SyntaxError{"a shift must be by a whole number"};
      value *= std::exp2(places);
    }
    return value;
  }

  Real sum() {
    Real value = product();
    while (true) {
      if (scanner_.take("+")) {
        value += product();
      } else if (scanner_.take("-")) {
        value -= product();
      } else {
        return value;
      }
    }
  }

  Real product() {
    const int units_before = byte_units_;
    Real value = factor();
    while (true) {
      const int units_left = byte_units_;
      result_.is_shape |= scanner_.rest().starts_with('x');
      if (scanner_.take("*") || scanner_.take("x")) {
        value *= factor();
        if (units_before < units_left && units_left < byte_units_)
          throw SyntaxError{"it multiplies bytes by bytes"};
      } else if (scanner_.take("/")) {
        const Real divisor = factor();
        if (divisor == 0) throw SyntaxError{"it divides by zero"};
        value /= divisor;
      } else {
        return value;
      }
    }
  }

  Real factor() {
    const Real value = power();
    const Quantity unit = size_unit(scanner_.word());
    byte_units_ += unit.in_bytes ? 1 : 0;
    result_.scaled |= unit.scaled;
    return value * unit.value;
  }

  Real power() {
    const Real base = scanner_.take("(")   ? brackets(")")
                      : scanner_.take("[") ? brackets("]")
                                           : scanner_.literal();
    return scanner_.take("**") || scanner_.take("^") ? std::pow(base, power()) : base;
  }

  std::string_view text_;
  Scanner scanner_;
  Quantity result_;
  int byte_units_ = 0;
  bool has_list_ = false;
  bool has_unspaced_comma_ = false;
};

enum class Decimals { unlikely, likely };

Quantity read_quantity(std::string_view text, std::string_view counted,
                       Decimals decimals = Decimals::unlikely) {
  for (const std::string_view name : spelled("torch.size", "tensorshape", "shape=")) {
    if (text.starts_with(name)) text.remove_prefix(name.size());
  }
  if (text.find_first_of("0123456789.") != 0) return ExpressionParser{text}.parse();
  Scanner scanner{text};
  const LocalNumber number = scanner.local_number();
  const std::string_view word = scanner.word();
  if (!scanner.rest().empty()) return ExpressionParser{text}.parse();

  Quantity result = size_unit(word);
  Real value = number.value();
  const Real other = number.with_decimal_comma.value_or(value);
  bool ambiguous = number.ambiguous();
  // Nobody counts bytes to three decimals, so "1,000" and "1.500" have digit groups. "1.000" may be a float.
  const bool has_exponent = contains(text.substr(0, text.size() - word.size()), "e");
  if (decimals == Decimals::unlikely && !result.scaled && !has_exponent && !is_whole(value)) {
    value = other;
    ambiguous = false;
  } else if (decimals == Decimals::unlikely && !result.scaled && !has_exponent) {
    ambiguous = !number.has_comma && other != value;
  }
  if (ambiguous) {
    throw SyntaxError{
        fmt::format("it may mean {} or {}{}; write it without digit groups, with a point for decimals",
                    plain_number(value * result.value), plain_number(other * result.value), counted)};
  }
  result.value *= value;
  return result;
}

std::uint64_t whole_from(const Quantity& read, std::uint64_t least) {
  if (!(read.value <= static_cast<Real>(max_bytes)))
    throw SyntaxError{"it is above the limit of " + format_count(max_bytes) + " (2**53)"};
  if (read.value < 0) throw SyntaxError{"it must not be negative"};
  if (!read.scaled && !is_whole(read.value))
    throw SyntaxError{"it comes to " + plain_number(read.value) + ", not a whole number"};
  const auto whole = static_cast<std::uint64_t>(std::round(read.value));
  if (whole < least) throw SyntaxError{fmt::format("it must be at least {}", least)};
  return whole;
}

// "720,1280,3" can only be a shape and "1,000,000" only a number, but "256,256" may be either.
std::uint64_t count_elements(const std::string& text) {
  const bool bare_list = text.find_first_not_of("0123456789, ") == std::string::npos &&
                         !contains(text, ",0") && !contains(text, " 0");
  if (!bare_list) {
    const Quantity read = read_quantity(text, " elements");
    if (read.in_bytes) throw SyntaxError{"it is in bytes already; drop --dtype, or give a count of elements"};
    return whole_from(read, 1);
  }
  const std::uint64_t elements = whole_from(ExpressionParser{'[' + text + ']'}.parse(), 1);
  Scanner scanner{text};
  const auto number = scanner.local_number().with_decimal_point;
  if (!number || !scanner.rest().empty() || *number == static_cast<Real>(elements)) return elements;
  throw SyntaxError{
      fmt::format("it may mean {} or a shape of {} elements; write a shape as (3, 224, 224), and numbers "
                  "without digit groups",
                  plain_number(*number), elements)};
}

Bytes count_bytes(std::string_view text, Bytes least) {
  return parse_as("size", text, [&](std::string_view plain) {
    const Quantity read = read_quantity(plain, " bytes");
    if (read.is_shape && !read.in_bytes)
      throw SyntaxError{"it is a shape, so it needs --dtype, such as --dtype float32"};
    return whole_from(read, least);
  });
}

}  // namespace

Bytes parse_size(std::string_view text, std::string_view dtype) {
  if (dtype.empty()) return count_bytes(text, 1);
  const int bits = parse_dtype_bits(dtype);
  return parse_as("size", text, [&](const std::string& plain) {
    return whole_from({std::ceil(static_cast<Real>(count_elements(plain)) * bits / 8)}, 1);
  });
}

Bytes parse_budget(std::string_view text) { return count_bytes(text, 0); }

std::uint64_t parse_count(std::string_view text) {
  return parse_as("count", text, [](std::string_view plain) {
    const Quantity read = read_quantity(plain, "");
    if (read.in_bytes) throw SyntaxError{"it is a size, and a count has no unit"};
    if (read.is_shape && plain.find_first_of(",[") != std::string_view::npos)
      throw SyntaxError{"it is a shape, not a count"};
    return whole_from(read, 1);
  });
}

double parse_number(std::string_view text) {
  return parse_as("number", text, [](std::string_view plain) {
    const Quantity read = read_quantity(plain, "", Decimals::likely);
    if (read.in_bytes || read.scaled) throw SyntaxError{"it must have no unit"};
    if (read.is_shape) throw SyntaxError{"it is a shape, not a number"};
    if (read.value < 0) throw SyntaxError{"it must not be negative"};
    if (!(read.value <= static_cast<Real>(max_bytes))) throw SyntaxError{"it is too large"};
    return static_cast<double>(read.value);
  });
}

}  // namespace copyplan
