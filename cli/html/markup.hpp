#pragma once

#include <fmt/core.h>

#include <cmath>
#include <concepts>
#include <cstddef>
#include <string>
#include <string_view>

namespace copyplan::report {

// HTML or SVG in which text stays text: tags come only from literals, and every string that fills a {} is
// escaped for elements and quoted attributes alike.
class Markup {
 public:
  Markup() = default;
  template <std::size_t N, class... Values>
  explicit Markup(const char (&literal)[N], const Values&... values) {
    add(literal, values...);
  }

  template <std::size_t N, class... Values>
  void add(const char (&literal)[N], const Values&... values) {
    text_ += fmt::format(fmt::runtime(literal), prepared(values)...);
  }

  // For this folder's own style sheets and script.
  void add_asset(std::string_view asset) { text_ += asset; }

  const std::string& text() const { return text_; }

 private:
  static std::string prepared(std::string_view text);
  static const std::string& prepared(const Markup& markup) { return markup.text_; }
  static double prepared(double coordinate) { return std::round(coordinate * 10) / 10; }
  static auto prepared(std::integral auto number) { return number; }

  std::string text_;
};

}  // namespace copyplan::report
