#include <cmath>
#include <string>

#include "base/parse.hpp"
#include "properties.hpp"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace copyplan;
  const std::string_view text = text_of(data, size);
  for (const std::string_view dtype : {"", "float32", "fp4"}) {
    if (const auto bytes = accepted([&] { return parse_size(text, dtype); })) {
      require(*bytes >= 1 && *bytes <= max_bytes, "a size is in range");
      require(parse_size(std::to_string(*bytes)) == *bytes, "a size reads back");
    }
  }
  if (const auto count = accepted([&] { return parse_count(text); }))
    require(*count >= 1, "a count is positive");
  if (const auto number = accepted([&] { return parse_number(text); })) {
    require(std::isfinite(*number) && *number >= 0, "a number is finite and not negative");
  }
  if (const auto time = accepted([&] { return parse_time(text); })) {
    require(std::isfinite(time->count()) && time->count() >= 0, "a time is finite and not negative");
  }
  return 0;
}
