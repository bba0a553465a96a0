#include "base/size_readings.hpp"

#include <algorithm>
#include <cmath>
#include <optional>

#include "base/names.hpp"

namespace copyplan {
namespace {

using Readings = std::vector<Evaluated>;

bool holds(std::string_view text, std::string_view part) { return text.find(part) != std::string_view::npos; }

Readings readings_with(std::string_view plain, std::string_view separator) {
  const Evaluated by_point = evaluate_expression(plain, DecimalMark::point, separator);
  if (plain.find_first_of(",.") == std::string_view::npos) return {by_point};
  const Evaluated by_comma = evaluate_expression(plain, DecimalMark::comma, separator);
  if (by_comma.value == by_point.value || !is_whole(by_comma)) return {by_point};

  // Nobody counts bytes to three decimals, so a bare "1,000" has digit groups. Beside a unit or an operator,
  // a point marks decimals as it does in every programming language, but "1.600x900" is no program.
  const bool bare = by_point.lone && !by_point.scaled;
  const bool shape = (by_point.crossed || by_point.listed) && !by_point.scaled;
  if (by_point.open_comma == bare && !shape) return {by_point};
  if (!is_whole(by_point)) return {by_comma};
  return {by_point, by_comma};
}

// Keeps the reason of the first failure.
Readings try_reading(std::string_view plain, std::string_view separator, std::optional<Unreadable>& problem) {
  try {
    return readings_with(plain, separator);
  } catch (const Unreadable& found) {
    if (!problem) problem = found;
    return {};
  }
}

// Arithmetic would not need the brackets of "8x(3,224*224)", so they hold a shape. It may need those of
// "(1,500+500)*4".
bool brackets_mean_a_shape(std::string_view plain, const Evaluated& read) {
  const auto needs_brackets = [&](std::string_view sign) { return holds(plain, sign); };
  const bool spaced = !holds(plain, ",") && !holds(plain, "[");
  return !read.bare_list && !read.in_bytes && !spaced &&
         std::ranges::none_of(spelled("+", "-", "<<", "/", ")**", ")^"), needs_brackets);
}

// As frameworks print a shape.
std::string_view without_type_name(std::string_view plain) {
  for (const std::string_view name : spelled("torch.size", "tensorshape", "shape=")) {
    if (plain.starts_with(name)) plain.remove_prefix(name.size());
  }
  return plain;
}

}  // namespace

bool is_whole(const Evaluated& read) {
  if (read.fractional_dimension) return false;
  return read.scaled || std::abs(read.value - std::round(read.value)) <= std::max(1e-9L, read.value * 1e-18L);
}

Readings number_readings(std::string_view plain) { return readings_with(plain, {}); }

Readings size_readings(std::string_view plain, BareLists bare_lists) {
  plain = without_type_name(plain);
  std::optional<Unreadable> as_number;
  std::optional<Unreadable> as_shape;
  Readings all = try_reading(plain, {}, as_number);
  Readings shapes = try_reading(plain, holds(plain, ",") ? "," : " ", as_shape);
  // In "(1,280, 720)" the first comma may group digits.
  if (holds(plain, ", ")) std::ranges::copy(try_reading(plain, ", ", as_shape), std::back_inserter(shapes));

  // "1,5M" and "0,5*8" are numbers with a decimal comma.
  std::erase_if(shapes, [&](const Evaluated& shape) {
    const bool unlikely =
        bare_lists == BareLists::refused || (!all.empty() && (shape.scaled || shape.value == 0));
    return !shape.listed || (shape.bare_list && unlikely);
  });
  if (!shapes.empty() && brackets_mean_a_shape(plain, shapes.front())) all.clear();
  for (const Evaluated& shape : shapes) {
    if (std::ranges::count(all, shape.value, &Evaluated::value) == 0) all.push_back(shape);
  }
  if (std::ranges::any_of(all, is_whole))
    std::erase_if(all, [](const Evaluated& read) { return !is_whole(read); });
  else
    all.resize(std::min<std::size_t>(all.size(), 1));
  if (!all.empty()) return all;
  const bool looks_like_a_shape = holds(plain, "[") || (holds(plain, "(") && holds(plain, ","));
  const auto& problem = as_shape && looks_like_a_shape ? as_shape : as_number;
  throw Unreadable{problem.value_or(Unreadable{"it is no size"})};
}

}  // namespace copyplan
