#pragma once

#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <optional>
#include <string_view>
#include <type_traits>

#include "base/error.hpp"
#include "base/text.hpp"

namespace copyplan {

inline std::string_view text_of(const std::uint8_t* data, std::size_t size) {
  return {reinterpret_cast<const char*>(data), size};
}

inline void require(bool holds, const char* property) {
  if (holds) return;
  std::fprintf(stderr, "This does not hold: %s\n", property);
  std::abort();
}

// Nothing if the input is properly refused. Any other exception ends the run.
template <class Parse>
std::optional<std::invoke_result_t<Parse>> accepted(const Parse& parse) {
  try {
    return parse();
  } catch (const Exception& error) {
    require(error.failure() == Failure::bad_input, "a refusal blames the input");
    require(printable(error.what()) == error.what(), "a refusal is one printable line");
    return std::nullopt;
  }
}

}  // namespace copyplan
