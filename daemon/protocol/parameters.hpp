#pragma once

#include <cstdint>
#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>

#include "formats/json.hpp"

namespace copyplan {

// A call's parameters, checked. Null counts as absent. Throws bad_input, naming the parameter.
class CallParameters {
 public:
  CallParameters(const Json& json, std::initializer_list<std::string_view> known);

  std::string text(const char* key) const;  // Empty if absent.
  bool flag(const char* key) const;
  std::uint64_t whole(const char* key) const;  // Zero if absent.
  std::optional<Seconds> time(const char* key) const;
  const Json& list(const char* key) const;  // Required.

 private:
  const Json* find(const char* key, bool (Json::*is_right)() const noexcept, const char* expected) const;

  const Json& json_;
};

}  // namespace copyplan
