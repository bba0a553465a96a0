#include "cli/html/canvas.hpp"

#include <algorithm>
#include <array>

#include "base/text.hpp"

namespace copyplan::report {
namespace {

// CMake gives hashes in hexadecimal, and a policy wants them in base64: three digits make two.
std::string policy_hash(std::string_view hex) {
  constexpr std::string_view alphabet = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
  const std::string padded = std::string{hex} + "00";
  std::string base64;
  for (std::size_t i = 0; i + 3 <= padded.size(); i += 3) {
    const auto bits = std::stoul(padded.substr(i, 3), nullptr, 16);
    base64 += {alphabet[bits / 64], alphabet[bits % 64]};
  }
  base64.back() = '=';
  return base64;
}

void add_head(Markup& html, std::string_view title) {
  html.add(
      "<!DOCTYPE html>\n<html lang=\"en\"><head><meta charset=\"utf-8\">\n"
      "<meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; style-src 'sha256-{}'; "
      "script-src 'sha256-{}'; img-src data:; base-uri 'none'; form-action 'none'\">\n"
      "<meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n"
      // Without an icon of its own, a browser asks the server for one.
      "<link rel=\"icon\" href=\"data:,\">\n<title>{}</title>\n<style>",
      policy_hash(page_style_hash), policy_hash(page_script_hash), title);
  html.add_asset(page_style);
  html.add("</style></head>\n");
}

}  // namespace

int style_of(Strategy strategy) {
  constexpr std::array<std::string_view, style_count - 1> known{"pageable/copy",       "pageable/staged",
                                                                "registered/copy",     "pinned/copy",
                                                                "write_combined/copy", "pageable/map"};
  return static_cast<int>(std::ranges::find(known, name_of(strategy)) - known.begin());
}

void draw_marker(Markup& svg, int style, double x, double y) {
  constexpr std::array<std::string_view, style_count> shapes{
      "m-2.6-2.6h5.2v5.2h-5.2z",                            // Square.
      "m-3 0a3 3 0 1 0 6 0a3 3 0 1 0-6 0",                  // Circle.
      "m0-3.8l3.5 6.3h-7z",                                 // Triangle.
      "m0-3.6l3.6 3.6l-3.6 3.6l-3.6-3.6z",                  // Diamond.
      "m-1-3.4h2v2.4h2.4v2h-2.4v2.4h-2v-2.4h-2.4v-2h2.4z",  // Cross.
      "m0 3.8l3.5-6.3h-7z",                                 // Triangle, point down.
      "m-1-4h2v8h-2z"};                                     // Bar.
  svg.add(R"(<path class="marker" d="M{} {}{}"/>)", x, y, shapes[style]);
}

Markup swatch(int style) {
  Markup svg{R"(<svg class="swatch s{}" width="36" height="12" aria-hidden="true">)", style};
  svg.add(R"(<path class="line" d="M0 6h36"/>)");
  draw_marker(svg, style, 18, 6);
  svg.add("</svg>");
  return svg;
}

Markup hatch_patterns() {
  constexpr std::array<std::string_view, style_count> strokes{"M-2 2l4-4M0 8l8-8M6 10l4-4",
                                                              "M3 4h2",
                                                              "M-2 6l4 4M0 0l8 8M6-2l4 4",
                                                              "M0 0",
                                                              "M4 0v8",
                                                              "M0 4h8",
                                                              "M0 4h8M4 0v8"};
  Markup svg{R"(<svg class="definitions" width="0" height="0" aria-hidden="true"><defs>)"};
  for (int style = 0; style < style_count; ++style) {
    svg.add(R"(<pattern id="hatch{0}" class="hatch s{0}" width="8" height="8" patternUnits="userSpaceOnUse">)"
            R"(<rect width="8" height="8"/><path d="{1}"/></pattern>)",
            style, strokes[style]);
  }
  svg.add("</defs></svg>");
  return svg;
}

void draw_size_axis(Markup& svg, const Frame& frame, const LogScale& x) {
  // Steps of 4, 32 or 1024 all meet each binary unit.
  constexpr double least_gap = 44;
  const double octave = x(x.low * 2) - x(x.low);
  const int step = octave * 2 >= least_gap ? 2 : octave * 5 >= least_gap ? 5 : 10;
  for (int power = 0; std::ldexp(1, power) <= x.high; power += step) {
    const Bytes size = Bytes{1} << power;
    if (static_cast<double>(size) < x.low) continue;
    draw_column_tick(svg, frame, x(size), format_size(size));
  }
  svg.add(R"(<path class="axis" d="M{} {}H{}"/>)", frame.left, frame.bottom, frame.right);
}

void draw_column_tick(Markup& svg, const Frame& frame, double x, std::string_view label) {
  svg.add(R"(<path class="grid" d="M{} {}V{}"/>)", x, frame.top, frame.bottom + 4);
  svg.add(R"(<text class="tick" x="{}" y="{}" text-anchor="middle">{}</text>)", x, frame.bottom + 18, label);
}

void draw_value_tick(Markup& svg, const Frame& frame, double y, std::string_view label) {
  svg.add(R"(<path class="grid" d="M{} {}H{}"/><text class="tick" x="{}" y="{}" text-anchor="end">{}</text>)",
          frame.left, y, frame.right, frame.left - 7, y + 4, label);
}

void draw_margin_name(Markup& svg, const Frame& frame, double x, double y, std::string_view name) {
  const double room = frame.width - x - 4;
  Markup fit;
  if (label_width(name) > room) fit.add(R"( textLength="{}" lengthAdjust="spacingAndGlyphs")", room);
  svg.add(R"(<text class="name" x="{}" y="{}"{}>{}</text>)", x, y, fit, name);
}

double label_width(std::string_view text) { return 6.4 * static_cast<double>(text.size()); }

void draw_tooltip(Markup& svg, const Markup& tip, double left, double top, double right, double bottom,
                  const Markup& highlight) {
  svg.add(R"(<g class="spot"><title>{}</title><rect x="{}" y="{}" width="{}" height="{}"/>{}</g>)", tip, left,
          top, right - left, bottom - top, highlight);
}

std::string html_document(std::string_view title, const Markup& body) {
  Markup html;
  add_head(html, title);
  html.add("<body>{}", body);
  html.add("<div id=\"tip\" role=\"status\" hidden></div>\n<script>");
  html.add_asset(page_script);
  html.add("</script></body></html>\n");
  return html.text();
}

void add_figure(Markup& html, std::string_view caption, std::string_view topic, const Frame& frame,
                const Markup& chart) {
  html.add("<figure><figcaption>{}</figcaption>", caption);
  html.add(R"(<svg class="chart" viewBox="0 0 {} {}" tabindex="0" role="img" )", frame.width, frame.height);
  html.add(R"(aria-label="{}: {}. The arrow keys step through the values.">)", caption, topic);
  html.add("{}</svg></figure>\n", chart);
}

void add_tile(Markup& html, std::string_view name, std::string_view value, std::string_view note) {
  html.add(R"(<div><dt>{}</dt><dd>{}</dd><dd class="muted">{}</dd></div>)", name, value, note);
}

}  // namespace copyplan::report
