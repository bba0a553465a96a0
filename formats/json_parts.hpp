#pragma once

#include <span>

#include "formats/json.hpp"

// For reading a large document a part at a time, in little memory.
namespace copyplan {

// The document that these parts of a text make up, in order. Messages give places in the whole text. Each
// value takes up to 100 bytes.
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

}  // namespace copyplan
