#pragma once

#include <concepts>
#include <limits>
#include <ranges>

#include <nlohmann/json.hpp>

#include "base/text.hpp"
#include "formats/field.hpp"

// A struct declares its JSON once, in an overload of members(io, value). json_of walks that list with a
// MemberWriter, and read_as with a MemberReader. A struct that is never read takes a MemberWriter alone.
namespace copyplan {

// Significant digits. Measurements are rounded, since the further digits are noise.
inline constexpr int measured_digits = 6;
inline constexpr int all_digits = 17;

// How one member of an object is checked and written.
struct MemberRule {
  double least = 0;          // Of an int or a time.
  int most = 1 << 16;        // Of an int, or of a list's length.
  std::string_view noun;     // What an unknown name is said not to be. By default the key.
  bool optional = false;     // It keeps its default where it is absent.
  bool extensible = false;   // An unknown name is a later version's: the list item with it is skipped.
  bool any_64_bits = false;  // A count may pass max_bytes.
  bool unix_time = false;    // A date is seconds since 1970, and not text.
  int digits = 0;            // By default those of the enclosing object.
};

template <class Value>
Json json_of(const Value& value, int digits = measured_digits);

class MemberWriter {
 public:
  explicit MemberWriter(int digits = measured_digits) : digits_{digits} {}

  void member(std::string_view key, const auto& value, const MemberRule& rule = {}) {
    object_[std::string{key}] = json_of(value, rule.digits > 0 ? rule.digits : digits_);
  }
  void member(std::string_view key, std::same_as<Json> auto&& value) {
    object_[std::string{key}] = std::forward<decltype(value)>(value);
  }
  void member(std::string_view key, Timestamp date, const MemberRule& rule = {}) {
    object_[std::string{key}] =
        rule.unix_time ? Json(date.time_since_epoch().count()) : Json(format_timestamp(date));
  }

  // Left out where it has the usual value, such as nullopt.
  template <class Value>
  void member_unless(std::string_view key, const Value& value, const std::type_identity_t<Value>& usual,
                     const MemberRule& rule = {}) {
    if (value != usual) member(key, value, rule);
  }

  // Follows from the other members, so it is never read back.
  void derived(std::string_view key, const auto& value) { member(key, value); }

  Json take() { return std::move(object_); }

 private:
  Json object_ = Json::object();
  int digits_;
};

template <class Value>
Json json_of(const Value& value, int digits) {
  if constexpr (std::same_as<Value, double>) {
    return rounded_json(value, digits);
  } else if constexpr (std::same_as<Value, Seconds>) {
    return rounded_json(value.count(), digits);
  } else if constexpr (Named<Value> || std::same_as<Value, Strategy>) {
    return name_of(value);
  } else if constexpr (std::same_as<Value, Json> || std::integral<Value> ||
                       std::convertible_to<Value, std::string_view>) {
    return value;
  } else if constexpr (requires { value.has_value(); }) {
    return value ? json_of(*value, digits) : Json{};
  } else if constexpr (std::ranges::range<Value>) {
    Json list = Json::array();
    for (const auto& item : value) list.push_back(json_of(item, digits));
    return list;
  } else {
    MemberWriter out{digits};
    members(out, value);
    return out.take();
  }
}

// Each read_value is false for what a later version added. A type with rules of its own adds an overload.
template <class Value>
bool read_value(const Field& field, Value& value, const MemberRule& rule);

class MemberReader {
 public:
  explicit MemberReader(const Field& object) : object_{object} {}

  void member(std::string_view key, auto& value, MemberRule rule = {}) {
    if (!known_ || (rule.optional && !object_.find(key))) return;
    if (rule.noun.empty()) rule.noun = key;
    known_ = read_value(object_[key], value, rule);
  }
  void member_unless(std::string_view key, auto& value, const auto& /*usual*/, const MemberRule& rule = {}) {
    if (object_.find(key)) member(key, value, rule);
  }
  void derived(std::string_view /*key*/, const auto& /*value*/) {}

  bool known() const { return known_; }

 private:
  Field object_;
  bool known_ = true;
};

// What members() is given: a record to fill in, or one to write.
template <class Io, class Record>
using Subject = std::conditional_t<std::same_as<Io, MemberReader>, Record&, const Record&>;

template <class Value>
bool read_value(const Field& field, std::optional<Value>& value, const MemberRule& rule) {
  return read_value(field, value.emplace(), rule);
}

template <class Item>
bool read_value(const Field& field, std::vector<Item>& items, const MemberRule& rule) {
  for (const Field& item : field.items(rule.most)) {
    if (!read_value(item, items.emplace_back(), rule)) items.pop_back();
  }
  return true;
}

template <class Value>
bool read_value(const Field& field, Value& value, const MemberRule& rule) {
  if constexpr (std::same_as<Value, std::string>) {
    value = field.text();
  } else if constexpr (std::same_as<Value, bool>) {
    value = field.boolean();
  } else if constexpr (std::same_as<Value, int> || std::same_as<Value, std::uint32_t>) {
    value = static_cast<Value>(field.integer(static_cast<int>(rule.least), rule.most));
  } else if constexpr (std::same_as<Value, double>) {
    value = field.number(rule.least, std::numeric_limits<double>::max());
  } else if constexpr (std::same_as<Value, std::uint64_t>) {
    value = field.whole(0, rule.any_64_bits ? UINT64_MAX : max_bytes);
  } else if constexpr (std::same_as<Value, Seconds>) {
    value = field.seconds(rule.least);
  } else if constexpr (std::same_as<Value, Timestamp>) {
    value = rule.unix_time ? Timestamp{std::chrono::seconds{field.whole()}} : field.timestamp();
  } else if constexpr (std::same_as<Value, Strategy>) {
    const auto strategy = strategy_named(field.text());
    if (!strategy && rule.extensible) return false;
    if (!strategy) field.refuse("it is not the name of a strategy");
    value = *strategy;
  } else if constexpr (Named<Value>) {
    if (rule.extensible && !from_name<Value>(field.text())) return false;
    value = field.named<Value>(rule.noun);
  } else {
    MemberReader reader{field};
    members(reader, value);
    return reader.known();
  }
  return true;
}

template <class Value>
Value read_as(const Json& json) {
  Value value{};
  read_value(Field{json}, value, {});
  return value;
}

}  // namespace copyplan
