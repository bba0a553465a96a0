#pragma once

#include <cstddef>
#include <string>
#include <string_view>

#include <nlohmann/json_fwd.hpp>

#include "base/units.hpp"

// In this folder, X_to_json builds a value and X_from_json reads one. A reader throws bad_input, naming the
// place by its JSON path.
namespace copyplan {

using Json = nlohmann::json;

struct JsonLimits {
  Bytes max_size = 32 * MiB;
  std::size_t max_depth = 16;
};

// Skips a byte order mark. Throws bad_input, with the line or the path, for text that is too large, too deep,
// malformed or not UTF-8, or that repeats a key.
Json parse_json(std::string_view text, const JsonLimits& limits = {});

// On one line, or indented. Never throws over a string's content: bytes that are not UTF-8 become U+FFFD.
// Control characters are escaped, so the text is safe on a terminal.
std::string dump_json(const Json& value, bool indented = false);

}  // namespace copyplan
