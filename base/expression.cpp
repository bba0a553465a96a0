#include "base/expression.hpp"

#include <array>
#include <cmath>
#include <vector>

#include "base/text.hpp"

namespace copyplan {
namespace {

struct SizeUnit {
  Real factor = 1;
  bool in_bytes = false;
};

SizeUnit size_unit(std::string_view word) {
  const auto means_bytes = [](std::string_view rest) {
    return rest == "b" || rest == "byte" || rest == "bytes";
  };
  if (means_bytes(word)) return {1, true};
  constexpr auto decimal = std::to_array<std::string_view>({"kilo", "mega", "giga", "tera", "peta"});
  constexpr auto binary = std::to_array<std::string_view>({"kibi", "mebi", "gibi", "tebi", "pebi"});
  SizeUnit tens{1, true};
  SizeUnit twos{1, true};
  for (std::size_t i = 0; i < decimal.size(); ++i) {
    tens.factor *= 1000;
    twos.factor *= 1024;
    if (word.front() != decimal[i].front()) continue;
    const std::string_view rest = word.substr(1);
    if (rest.empty() || rest == "i") return {twos.factor, false};
    if (means_bytes(rest) || (word.starts_with(decimal[i]) && means_bytes(word.substr(4)))) return tens;
    if (rest.starts_with('i') && means_bytes(rest.substr(1))) return twos;
    if (word.starts_with(binary[i]) && means_bytes(word.substr(4))) return twos;
  }
  if (word.ends_with("bit") || word.ends_with("bits")) throw Unreadable{"sizes are in bytes, never bits"};
  throw Unreadable{"unknown unit " + in_quotes(word) + "; use B, KB, MB, GB, TB, or KiB, MiB, GiB, TiB"};
}

class ExpressionParser {
 public:
  ExpressionParser(std::string_view plain, DecimalMark mark, std::string_view separator)
      : scanner_{plain, mark, separator}, takes_lists_{!separator.empty()} {}

  Evaluated whole() {
    result_.value = list({});
    scanner_.expect_end();
    result_.in_bytes = byte_units_ > 0;
    result_.open_comma = scanner_.met_open_comma();
    result_.lone = result_.lone && !scanner_.met_exponent();
    return result_;
  }

 private:
  bool take_operator(std::string_view symbol) {
    if (!scanner_.take(symbol)) return false;
    result_.lone = false;
    return true;
  }

  bool take_cross() {
    if (!take_operator("x")) return false;
    result_.crossed = true;
    return true;
  }

  // One value, or the product of several dimensions. `closer` is empty outside brackets.
  Real list(std::string_view closer) {
    const int units_before = byte_units_;
    std::vector<Real> dimensions{shift()};
    bool separated = false;
    bool closed = false;
    while (!closed && scanner_.take_separator()) {
      separated = true;
      closed = take_closer(closer);  // As in "(1024,)".
      if (!closed) dimensions.push_back(shift());
    }
    if (!closed && !take_closer(closer)) {
      scanner_.expect_end();
      throw Unreadable{"a " + in_quotes(closer) + " is missing"};
    }
    if (!separated && closer != "]") return dimensions.front();

    if (byte_units_ > units_before) throw Unreadable{"a dimension counts elements, not bytes"};
    result_.listed = true;
    result_.lone = false;
    result_.bare_list = result_.bare_list || closer.empty();
    Real elements = 1;
    for (const Real dimension : dimensions) {
      if (dimension < 0) throw Unreadable{"it must not be negative"};
      if (std::abs(dimension - std::round(dimension)) > 1e-9L) result_.fractional_dimension = true;
      elements *= dimension;
    }
    return elements;
  }

  bool take_closer(std::string_view closer) {
    return closer.empty() ? scanner_.at_end() : scanner_.take(closer);
  }

  Real shift() {
    Real value = sum();
    while (take_operator("<<")) {
      const Real places = sum();
      if (places != std::floor(places) || places < 0) throw Unreadable{"a shift must be by a whole number"};
      value *= std::exp2(places);
    }
    return value;
  }

  Real sum() {
    Real value = product();
    while (true) {
      if (take_operator("+")) {
        value += product();
      } else if (take_operator("-")) {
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
      if (take_operator("*") || take_cross()) {
        value *= factor();
        if (units_before < units_left && units_left < byte_units_)
          throw Unreadable{"it multiplies bytes by bytes"};
      } else if (take_operator("/")) {
        const Real divisor = factor();
        if (divisor == 0) throw Unreadable{"it divides by zero"};
        value /= divisor;
      } else {
        return value;
      }
    }
  }

  Real factor() {
    const Real value = power();
    const std::string_view word = scanner_.next_word();
    if (word.empty()) return value;
    const SizeUnit unit = size_unit(word);
    scanner_.take(word);
    byte_units_ += unit.in_bytes ? 1 : 0;
    result_.scaled = result_.scaled || unit.factor > 1;
    return value * unit.factor;
  }

  Real power() {
    const Real base = primary();
    return take_operator("**") || take_operator("^") ? std::pow(base, power()) : base;
  }

  Real primary() {
    if (scanner_.take("(")) return list(")");
    return takes_lists_ && scanner_.take("[") ? list("]") : scanner_.numeral();
  }

  Scanner scanner_;
  bool takes_lists_;
  Evaluated result_;
  int byte_units_ = 0;
};

}  // namespace

Evaluated evaluate_expression(std::string_view plain, DecimalMark mark, std::string_view separator) {
  return ExpressionParser{plain, mark, separator}.whole();
}

}  // namespace copyplan
