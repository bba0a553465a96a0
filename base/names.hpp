#pragma once

#include <array>
#include <cstddef>
#include <optional>
#include <string_view>

namespace copyplan {

// An enum gets its public spellings from an overload of names_of, listed in the order of its values.
template <class... Text>
constexpr std::array<std::string_view, sizeof...(Text)> spelled(Text... text) {
  return {text...};
}

template <class Enum>
concept Named = requires(Enum value) {
  names_of(value);
};

template <Named Enum>
constexpr std::string_view name_of(Enum value) {
  constexpr auto names = names_of(Enum{});
  return names[static_cast<std::size_t>(value)];
}

template <Named Enum>
constexpr std::optional<Enum> from_name(std::string_view name) {
  constexpr auto names = names_of(Enum{});
  for (std::size_t i = 0; i < names.size(); ++i) {
    if (names[i] == name) return static_cast<Enum>(i);
  }
  return std::nullopt;
}

}  // namespace copyplan
