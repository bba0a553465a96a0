#pragma once

#include <cmath>
#include <concepts>
#include <cstddef>
#include <string>
#include <string_view>

#include <fmt/core.h>

#include "base/text.hpp"
#include "planner/model/strategy.hpp"

// What the pages and their charts share: markup, scales, axes, and the style of each strategy.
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

struct LogScale {
  double low = 1;
  double high = 10;
  double from = 0;  // Where low and high are drawn.
  double to = 1;

  double operator()(double value) const {
    return from + (to - from) * std::log(value / low) / std::log(high / low);
  }
  double operator()(Bytes size) const { return (*this)(static_cast<double>(size)); }
};

// A chart's size, and the rectangle in it that holds the data. The right margin takes the lines' labels.
struct Frame {
  double width = 600;
  double height = 372;
  double left = 62;
  double right = 462;
  double top = 38;
  double bottom = 338;
};

// Each has a colour (the class "sN"), a dash, a marker and a hatching, so that any one tells it from the
// rest.
inline constexpr int style_count = 7;
int style_of(Strategy strategy);

void draw_marker(Markup& svg, int style, double x, double y);

// An <svg> with a piece of the line.
Markup swatch(int style);

// The patterns "hatch0" and so on, once for a whole page.
Markup hatch_patterns();

// With a grid line at each tick.
void draw_size_axis(Markup& svg, const Frame& frame, const LogScale& x);
void draw_column_tick(Markup& svg, const Frame& frame, double x, std::string_view label);
void draw_value_tick(Markup& svg, const Frame& frame, double y, std::string_view label);

// In the right margin. A long name is narrowed to fit, whatever the reader's font.
void draw_margin_name(Markup& svg, const Frame& frame, double x, double y, std::string_view name);

// An estimate on the generous side, since the reader's font is not known.
double label_width(std::string_view text);

inline std::string_view heading_of(Direction direction) {
  return direction == Direction::h2d ? "Host to device" : "Device to host";
}

// An area with values to show on hover and focus. In `tip`, lines are rows and tabs part their cells.
void draw_tooltip(Markup& svg, const Markup& tip, double left, double top, double right, double bottom,
                  const Markup& highlight = {});

// The files of assets/, compiled in, and the SHA-256 of what the page embeds, in hexadecimal.
extern const std::string_view chart_style;
extern const std::string_view page_style;  // With chart_style, and that of a trace.
extern const std::string_view page_style_hash;
extern const std::string_view page_script;
extern const std::string_view page_script_hash;

// With the style, the script, and a policy that admits no others.
std::string html_document(std::string_view title, const Markup& body);

void add_figure(Markup& html, std::string_view caption, std::string_view topic, const Frame& frame,
                const Markup& chart);

// Inside a <dl class="tiles">.
void add_tile(Markup& html, std::string_view name, std::string_view value, std::string_view note);

}  // namespace copyplan::report
