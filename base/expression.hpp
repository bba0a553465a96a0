#pragma once

#include <string_view>

#include "base/numeral.hpp"

namespace copyplan {

// The value of arithmetic on sizes, and what its spelling gave away.
struct Evaluated {
  Real value = 0;
  bool in_bytes = false;    // A unit such as "MB" or "bytes", as opposed to "M".
  bool scaled = false;      // A unit above one byte, so the value may be rounded.
  bool lone = true;         // One numeral, with no operator or exponent.
  bool crossed = false;     // An "x" between factors.
  bool open_comma = false;  // A comma that may group digits or mark decimals.
  bool listed = false;      // A list of dimensions, which counts as their product.
  bool bare_list = false;   // One that has no brackets.
  bool fractional_dimension = false;
};

// Takes a plain spelling, with C's precedence for << + - * / and Python's **. With a `separator`, it may
// hold lists of dimensions, as "8x(3,224,224)" does. Throws Unreadable.
Evaluated evaluate_expression(std::string_view plain, DecimalMark mark, std::string_view separator = {});

}  // namespace copyplan
