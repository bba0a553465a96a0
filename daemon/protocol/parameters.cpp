#include "daemon/protocol/parameters.hpp"

#include <algorithm>

#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include "base/error.hpp"
#include "base/text.hpp"
#include "base/words.hpp"

namespace copyplan {

CallParameters::CallParameters(const Json& json, std::initializer_list<std::string_view> known)
    : json_{json} {
  for (auto member = json.begin(); member != json.end(); ++member) {
    if (std::ranges::count(known, member.key()) != 0) continue;
    throw Exception{Failure::bad_input, known.size() == 0
                                            ? "this method has no parameter " + in_quotes(member.key())
                                            : unknown_word("parameter", member.key(), known)};
  }
}

const Json* CallParameters::find(const char* key, bool (Json::*is_right)() const noexcept,
                                 const char* expected) const {
  const auto found = json_.find(key);
  if (found == json_.end() || found->is_null()) return nullptr;
  if (!((*found).*is_right)())
    throw Exception{Failure::bad_input, fmt::format("{}: expected {}", key, expected)};
  return &*found;
}

std::string CallParameters::text(const char* key) const {
  const Json* value = find(key, &Json::is_string, "text");
  return value == nullptr ? "" : value->get<std::string>();
}

bool CallParameters::flag(const char* key) const {
  const Json* value = find(key, &Json::is_boolean, "true or false");
  return value != nullptr && value->get<bool>();
}

std::uint64_t CallParameters::whole(const char* key) const {
  const Json* value = find(key, &Json::is_number_unsigned, "a whole number from 0 up");
  return value == nullptr ? 0 : value->get<std::uint64_t>();
}

std::optional<Seconds> CallParameters::time(const char* key) const {
  constexpr double as_good_as_never = 1e9;
  const Json* value = find(key, &Json::is_number, "a number of seconds");
  if (value == nullptr) return std::nullopt;
  if (value->get<double>() < 0)
    throw Exception{Failure::bad_input, fmt::format("{}: it cannot be negative", key)};
  return Seconds{std::min(value->get<double>(), as_good_as_never)};
}

const Json& CallParameters::list(const char* key) const {
  const Json* value = find(key, &Json::is_array, "a list");
  if (value == nullptr) throw Exception{Failure::bad_input, fmt::format("\"{}\" is missing", key)};
  return *value;
}

}  // namespace copyplan
