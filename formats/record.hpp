#pragma once

#include <nlohmann/json.hpp>

#include "formats/field.hpp"
#include "formats/writer.hpp"

// A struct lists its JSON members once, in an overload of members(io, record). A JsonWriter walks that list
// to write it, and a MemberReader to read it.
namespace copyplan {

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
  } else if constexpr (std::same_as<Value, int>) {
    value = field.integer(static_cast<int>(rule.least), rule.most);
  } else if constexpr (std::same_as<Value, std::uint64_t>) {
    value = field.whole(0, rule.any_64_bits ? UINT64_MAX : max_bytes);
  } else if constexpr (std::same_as<Value, Seconds>) {
    value = field.seconds(rule.least);
  } else if constexpr (std::same_as<Value, Timestamp>) {
    value = field.timestamp();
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

template <class Record>
Record read_record(const Field& field) {
  Record record;
  read_value(field, record, {});
  return record;
}

Json record_to_json(const auto& record, int digits = 6) {
  return parse_json(written([&](JsonWriter& out) { out.value(record); }, digits));
}

// The object whose members `write` gives a writer.
Json members_to_json(const auto& write) {
  return parse_json(written([&](JsonWriter& out) { out.object([&] { write(out); }); }));
}

}  // namespace copyplan
