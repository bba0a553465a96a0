#pragma once

#include <algorithm>
#include <charconv>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <fmt/core.h>

#include "base/error.hpp"
#include "base/parse.hpp"
#include "base/text.hpp"
#include "base/units.hpp"
#include "base/words.hpp"
#include "config/yaml_tree.hpp"

// Typed values from YAML nodes. They throw bad_input, to which read_section adds the key and the place.
namespace copyplan::yaml {

struct Key {
  std::string_view name;
  std::function<void(const YamlNode&)> read;
};

// A map of these keys alone; an empty value is an empty map. Throws YamlError. `hint` may say where an
// unknown key belongs.
inline void read_section(const YamlNode& node, const std::vector<Key>& keys,
                         const std::function<std::string(std::string_view)>& hint = {}) {
  if (node.kind == YamlNode::Kind::null) return;
  std::vector<std::string_view> names;
  names.reserve(keys.size());
  for (const Key& key : keys) names.push_back(key.name);
  if (node.kind != YamlNode::Kind::map) {
    throw YamlError{node.place,
                    fmt::format("{}{}expected keys with values, such as \"{}: ...\"", printable(node.key),
                                node.key.empty() ? "" : ": ", names.front())};
  }
  for (const YamlNode& child : node.children) {
    const auto key = std::ranges::find(keys, child.key, &Key::name);
    if (key == keys.end()) {
      const std::string elsewhere = hint ? hint(child.key) : "";
      throw YamlError{child.key_place, elsewhere.empty() ? unknown_word("key", child.key, names) : elsewhere};
    }
    try {
      key->read(child);
    } catch (const Exception& error) {
      throw YamlError{child.place, fmt::format("{}: {}", key->name, error.what())};
    }
  }
}

// A single value counts as a list of one, and an empty value as a list of none.
inline std::span<const YamlNode> items(const YamlNode& node) {
  if (node.kind == YamlNode::Kind::list || node.kind == YamlNode::Kind::null) return node.children;
  return {&node, 1};
}

[[noreturn]] inline void throw_expected(std::string_view what, const YamlNode& node) {
  const auto found = node.kind == YamlNode::Kind::scalar ? in_quotes(node.text)
                     : node.kind == YamlNode::Kind::null ? "nothing"
                     : node.kind == YamlNode::Kind::list ? "a list"
                                                         : "a map";
  throw Exception{Failure::bad_input, fmt::format("expected {}, not {}", what, found)};
}

inline const std::string& text(const YamlNode& node) {
  if (node.kind != YamlNode::Kind::scalar) throw_expected("a single value", node);
  if (printable(node.text) != node.text) throw_expected("one line of UTF-8 text", node);
  return node.text;
}

inline std::string absolute_path(const YamlNode& node) {
  if (!text(node).starts_with('/') || node.text.ends_with('/'))
    throw_expected("a file's absolute path", node);
  return node.text;
}

inline bool boolean(const YamlNode& node) {
  const std::string word = normalise_word(node.text);
  if (word == "true" || word == "yes" || word == "on") return true;
  if (word == "false" || word == "no" || word == "off") return false;
  throw_expected("true or false", node);
}

inline int integer(const YamlNode& node, int least, int most) {
  int value = 0;
  const char* end = node.text.data() + node.text.size();
  const auto [stop, failure] = std::from_chars(node.text.data(), end, value);
  if (failure != std::errc{} || stop != end || value < least || value > most) {
    throw_expected(fmt::format("a whole number from {} to {}", least, most), node);
  }
  return value;
}

inline Bytes size(const YamlNode& node, Bytes least) {
  const Bytes value = parse_budget(text(node));
  if (value < least) throw_expected("at least " + format_size(least), node);
  return value;
}

// "25%" or "0.25".
inline double fraction(const YamlNode& node) {
  std::string_view number = text(node);
  const bool percent = number.ends_with('%');
  if (percent) number.remove_suffix(1);
  const double value = parse_number(number) / (percent ? 100 : 1);
  // A bare 25 more likely means 25% than 2500%.
  if (value < 0.01 || value > (percent ? 100 : 1))
    throw_expected("a percentage from 1% up, such as 25%", node);
  return value;
}

// Far from where a clock's arithmetic would overflow.
inline constexpr Seconds longest_time{3650 * 86400};

inline Seconds time(const YamlNode& node, Seconds least) {
  const Seconds value = parse_time(text(node));
  if (value < least || value > longest_time) {
    throw_expected(fmt::format("a time from {} to 3650 days", format_time(least)), node);
  }
  return value;
}

// Nothing for an empty value or "none".
inline std::optional<Seconds> optional_time(const YamlNode& node, Seconds least) {
  if (node.kind == YamlNode::Kind::null || normalise_word(node.text) == "none") return std::nullopt;
  return time(node, least);
}

}  // namespace copyplan::yaml
