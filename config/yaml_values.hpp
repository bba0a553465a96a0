#pragma once

#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/units.hpp"
#include "config/yaml_tree.hpp"

// Typed values from YAML nodes. They throw bad_input, to which read_section adds the key and the place.
namespace copyplan::yaml {

struct Key {
  std::string_view name;
  std::function<void(const YamlNode&)> read;
};

// A map of these keys alone; an empty value is an empty map. Throws YamlError. `hint` may say where an
// unknown key belongs.
void read_section(const YamlNode& node, const std::vector<Key>& keys,
                  const std::function<std::string(std::string_view)>& hint = {});

// A single value counts as a list of one, and an empty value as a list of none.
std::span<const YamlNode> items(const YamlNode& node);

const std::string& text(const YamlNode& node);
std::string absolute_path(const YamlNode& node);
bool boolean(const YamlNode& node);
int integer(const YamlNode& node, int least, int most);
Bytes size(const YamlNode& node, Bytes least);
double fraction(const YamlNode& node);  // "25%" or "0.25".
Seconds time(const YamlNode& node, Seconds least);

// Nothing for an empty value or "none".
std::optional<Seconds> optional_time(const YamlNode& node, Seconds least);

}  // namespace copyplan::yaml
