#pragma once

#include <cmath>
#include <concepts>
#include <cstddef>
#include <string>
#include <string_view>

#include <fmt/core.h>

#include "base/text.hpp"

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
  static std::string prepared(std::string_view text) {
    std::string escaped;
    for (const char c : printable(text)) {
      if (c == '<' || c == '>' || c == '&' || c == '"' || c == '\'') {
        escaped += fmt::format("&#{};", static_cast<int>(c));
      } else {
        escaped += c;
      }
      // U+FFFE and U+FFFF are UTF-8, but an XML file that holds one does not open.
      if (escaped.ends_with("\xef\xbf\xbe") || escaped.ends_with("\xef\xbf\xbf")) escaped.back() = '\xbd';
    }
    return escaped;
  }

  static const std::string& prepared(const Markup& markup) { return markup.text_; }
  static double prepared(double coordinate) { return std::round(coordinate * 10) / 10; }
  static auto prepared(std::integral auto number) { return number; }

  std::string text_;
};

}  // namespace copyplan::report
