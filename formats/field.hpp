#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/words.hpp"
#include "formats/json.hpp"
#include "planner/model/strategy.hpp"

namespace copyplan {

// A view of one value in a document. Whatever is missing, of the wrong type or out of range throws bad_input
// with the value's path, such as "profiles[0].series[3].points".
class Field {
 public:
  explicit Field(const Json& root) : root_{&root}, value_{&root} {}
  Field(const Json& root, const Json& value) : root_{&root}, value_{&value} {}

  // A member that is null counts as absent.
  std::optional<Field> find(std::string_view key) const;
  Field operator[](std::string_view key) const;
  std::string text_or_empty(std::string_view key) const;
  bool flag(std::string_view key) const { return find(key) && (*this)[key].boolean(); }
  std::vector<std::string_view> keys() const;
  void allow_only(std::span<const std::string_view> known, std::string_view noun) const;

  std::size_t length(std::size_t most) const;
  Field item(std::size_t index) const;
  std::vector<Field> items(std::size_t most) const;

  bool is_text() const;
  const std::string& text() const;
  bool boolean() const;
  double number(double least, double most) const;
  std::uint64_t whole(std::uint64_t least = 0, std::uint64_t most = max_bytes) const;
  int integer(int least, int most) const;
  Seconds seconds(double least = 0) const;
  Timestamp timestamp() const;

  template <Named Enum>
  Enum named(std::string_view what) const {
    if (const auto value = from_name<Enum>(text())) return *value;
    refuse(unknown_word(what, text(), names_of(Enum{})));
  }

  // The string, through a parser whose message gains the path.
  auto parsed(const auto& parser) const {
    const std::string& given = text();
    try {
      return parser(given);
    } catch (const Exception& error) {
      refuse(error.what());
    }
  }

  [[noreturn]] void refuse(std::string_view problem) const;

 private:
  [[noreturn]] void expected(std::string_view what) const;

  const Json* root_;
  const Json* value_;
};

}  // namespace copyplan
