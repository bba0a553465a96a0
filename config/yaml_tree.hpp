#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace copyplan {

struct YamlPosition {
  int line = 1;
  int column = 1;
};

// A YAML value whose scalars are still text, so that `010` and `no` mean what the key says they mean.
struct YamlNode {
  enum class Kind { null, scalar, list, map };
  Kind kind = Kind::null;
  YamlPosition place;
  std::string text;
  std::vector<YamlNode> children;
  std::string key;  // In a map.
  YamlPosition key_place;
};

struct YamlError {
  YamlPosition place;
  std::string message;
};

// One document of bounded depth and size, in which no key is repeated. Throws YamlError.
YamlNode read_yaml(std::string_view text);

}  // namespace copyplan
