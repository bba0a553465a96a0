#pragma once

#include <cmath>
#include <string>
#include <string_view>

#include "cli/html/markup.hpp"
#include "planner/model/strategy.hpp"

// What the charts share: scales, axes, and the style of each strategy.
namespace copyplan::report {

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

}  // namespace copyplan::report
