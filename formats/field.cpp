#include "formats/field.hpp"

#include <cmath>

#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include "base/error.hpp"
#include "base/text.hpp"

namespace copyplan {
namespace {

constexpr std::size_t longest_text = 64 * KiB;
constexpr double longest_seconds = 1e9;

// Searching only when something is wrong keeps the reading of good documents free of path strings.
std::optional<std::string> path_between(const Json& from, const Json* target) {
  if (&from == target) return "";
  if (from.is_array()) {
    for (std::size_t i = 0; i < from.size(); ++i) {
      if (const auto rest = path_between(from[i], target)) return fmt::format("[{}]{}", i, *rest);
    }
  } else if (from.is_object()) {
    for (const auto& [key, value] : from.get_ref<const Json::object_t&>()) {
      if (const auto rest = path_between(value, target)) return '.' + printable(key.substr(0, 40)) + *rest;
    }
  }
  return std::nullopt;
}

}  // namespace

void Field::refuse(std::string_view problem) const {
  std::string path = path_between(*root_, value_).value_or("");
  if (path.starts_with('.')) path.erase(0, 1);
  throw Exception{Failure::bad_input,
                  path.empty() ? std::string{problem} : fmt::format("{}: {}", path, problem)};
}

void Field::expected(std::string_view what) const {
  const std::string found = value_->is_string()       ? in_quotes(value_->get_ref<const std::string&>())
                            : value_->is_structured() ? fmt::format("an {}", value_->type_name())
                                                      : dump_json(*value_);
  refuse(fmt::format("expected {}, not {}", what, found));
}

std::optional<Field> Field::find(std::string_view key) const {
  if (!value_->is_object()) expected("an object");
  const auto& members = value_->get_ref<const Json::object_t&>();
  const auto member = members.find(key);
  if (member == members.end() || member->second.is_null()) return std::nullopt;
  return Field{*root_, member->second};
}

Field Field::operator[](std::string_view key) const {
  if (const auto member = find(key)) return *member;
  refuse(fmt::format("\"{}\" is missing", key));
}

std::vector<std::string_view> Field::keys() const {
  if (!value_->is_object()) expected("an object");
  std::vector<std::string_view> names;
  names.reserve(value_->size());
  for (const auto& member : value_->get_ref<const Json::object_t&>()) names.emplace_back(member.first);
  return names;
}

void Field::allow_only(std::span<const std::string_view> known, std::string_view noun) const {
  for (const std::string_view name : keys()) {
    if (std::find(known.begin(), known.end(), name) != known.end()) continue;
    refuse(known.empty() ? fmt::format("there is no {} {}", noun, in_quotes(name))
                         : unknown_word(noun, name, known));
  }
}

std::size_t Field::length(std::size_t most) const {
  if (!value_->is_array()) expected("an array");
  if (value_->size() > most)
    refuse(fmt::format("it has {} items, and the limit is {}", value_->size(), most));
  return value_->size();
}

Field Field::item(std::size_t index) const {
  if (!value_->is_array()) expected("an array");
  if (index >= value_->size()) refuse(fmt::format("it needs more than {} items", value_->size()));
  return {*root_, (*value_)[index]};
}

std::vector<Field> Field::items(std::size_t most) const {
  std::vector<Field> fields;
  fields.reserve(length(most));
  for (const Json& value : value_->get_ref<const Json::array_t&>()) fields.emplace_back(*root_, value);
  return fields;
}

bool Field::is_text() const { return value_->is_string(); }

const std::string& Field::text() const {
  if (!is_text()) expected("a string");
  const auto& text = value_->get_ref<const std::string&>();
  if (text.size() > longest_text) refuse("the string is longer than " + format_size(longest_text));
  return text;
}

std::string Field::text_or_empty(std::string_view key) const {
  const auto member = find(key);
  return member ? member->text() : std::string{};
}

bool Field::boolean() const {
  if (!value_->is_boolean()) expected("true or false");
  return value_->get<bool>();
}

double Field::number(double least, double most) const {
  if (!value_->is_number()) expected("a number");
  const auto number = value_->get<double>();
  if (!(number >= least && number <= most)) expected(fmt::format("a number from {:g} to {:g}", least, most));
  return number;
}

std::uint64_t Field::whole(std::uint64_t least, std::uint64_t most) const {
  std::optional<std::uint64_t> whole;
  if (value_->is_number_unsigned()) {
    whole = value_->get<std::uint64_t>();
  } else if (value_->is_number()) {
    // Many languages write 15e6 or 4096.0 for a whole number.
    const auto number = value_->get<double>();
    if (number >= 0 && number <= static_cast<double>(max_bytes) && number == std::floor(number)) {
      whole = value_->get<std::uint64_t>();
    }
  }
  if (!whole || *whole < least || *whole > most) {
    expected(fmt::format("a whole number from {} to {}", least, format_count(most)));
  }
  return *whole;
}

int Field::integer(int least, int most) const {
  const double value = number(least, most);
  if (value != std::floor(value)) expected("a whole number");
  return static_cast<int>(value);
}

Seconds Field::seconds(double least) const { return Seconds{number(least, longest_seconds)}; }

Timestamp Field::timestamp() const {
  if (const auto time = timestamp_from(text())) return *time;
  expected("a time such as 2026-01-31T09:30:00Z");
}

}  // namespace copyplan
