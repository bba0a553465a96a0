#pragma once

#include <cstddef>
#include <span>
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

// The document that these parts of a text make up, in order, so that a large one can be read a part at a
// time. Messages give places in the whole text. Each value takes up to 100 bytes of memory.
Json parse_json_parts(std::string_view text, std::span<const std::string_view> parts,
                      const JsonLimits& limits, std::size_t max_values);

// Json's own destructor allocates, so where memory has run out it ends the process. This one does not.
class JsonReleaser {
 public:
  explicit JsonReleaser(Json& value) : value_{value} {}
  JsonReleaser(const JsonReleaser&) = delete;
  JsonReleaser& operator=(const JsonReleaser&) = delete;
  ~JsonReleaser();

 private:
  Json& value_;
};

// To so many significant digits, but with all whole ones. Null unless it is finite.
Json rounded_json(double number, int digits);

// On one line, or indented. Never throws over a string's content: bytes that are not UTF-8 become U+FFFD.
// Control characters are escaped, so the text is safe on a terminal.
std::string dump_json(const Json& value, bool indented = false);

// A file's text: one object with the members of `header`, which tell the kind of file and so come first, and
// then those of `body`. Each object in a list starts a line, for grep and diff.
std::string dump_json_file(const Json& header, const Json& body);

}  // namespace copyplan
