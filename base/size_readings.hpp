#pragma once

#include <string_view>
#include <vector>

#include "base/expression.hpp"

// What a size may mean. A comma may group digits, mark decimals or separate dimensions, a point may do the
// first two, and a space the first and the last. Both functions take a plain spelling, and return at least
// one reading, each of another value, or throw Unreadable.
namespace copyplan {

// As a number or as arithmetic.
std::vector<Evaluated> number_readings(std::string_view plain);

// Whether "3,224,224" may be a shape, although it has no brackets.
enum class BareLists { allowed, refused };

// As those, or as a shape.
std::vector<Evaluated> size_readings(std::string_view plain, BareLists bare_lists);

// Or rounded to that, as "1.7MiB" is.
bool is_whole(const Evaluated& read);

}  // namespace copyplan
