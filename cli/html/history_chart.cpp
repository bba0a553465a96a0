#include <algorithm>

#include "base/text.hpp"
#include "cli/html/charts.hpp"
#include "service/health/record.hpp"

namespace copyplan::report {
namespace {

// 1, 2 or 5 times a power of ten, for at most five steps up to `highest`.
double round_step(double highest) {
  const double unit = std::pow(10.0, std::floor(std::log10(highest / 5)));
  for (const int leading : {1, 2, 5}) {
    if (leading * unit * 5 >= highest) return leading * unit;
  }
  return 10 * unit;
}

// Probes come at any interval, from seconds to months, so each gets a slot of the same width.
struct HistoryScale {
  Frame frame;
  std::size_t count = 0;
  double highest = 0;

  double slot() const { return (frame.right - frame.left) / static_cast<double>(count); }
  double x(std::size_t age) const { return frame.right - slot() * (static_cast<double>(age) + 0.5); }
  double y(double rate) const { return frame.bottom - (frame.bottom - frame.top) * rate / highest; }
};

void draw_rates(Markup& svg, std::span<const HistoryEntry> history, Direction direction,
                const HistoryScale& scale) {
  const bool up = direction == Direction::h2d;
  const int style = up ? 1 : 0;
  Markup points;
  Markup markers;
  for (std::size_t age = 0; age < history.size(); ++age) {
    const double rate = rate_of(history[age].readings, direction);
    if (rate == 0) continue;
    points.add("{},{} ", scale.x(age), scale.y(rate));
    draw_marker(markers, style, scale.x(age), scale.y(rate));
  }
  const Readings& newest = history.front().readings;
  const bool above = up == (newest.upload <= newest.download);
  svg.add(
      R"(<g class="s{}"><polyline class="line" points="{}"/>{}<text class="name halo" x="{}" y="{}">{}</text></g>)",
      style, points, markers, scale.x(0) + 10, scale.y(rate_of(newest, direction)) + (above ? -3 : 11),
      up ? "upload" : "download");
}

}  // namespace

Markup history_chart(std::span<const HistoryEntry> history, const Frame& frame) {
  HistoryScale scale{frame, history.size(), 1};
  for (const HistoryEntry& entry : history) {
    scale.highest = std::max({scale.highest, 1.1 * rate_of(entry.readings, Direction::h2d),
                              1.1 * rate_of(entry.readings, Direction::d2h)});
  }
  Markup svg;
  const double step = round_step(scale.highest);
  for (int i = 0; i * step <= scale.highest; ++i) {
    draw_value_tick(svg, frame, scale.y(i * step), i == 0 ? "0" : format_rate(i * step));
  }
  draw_rates(svg, history, Direction::d2h, scale);
  draw_rates(svg, history, Direction::h2d, scale);

  const auto labelled_every = static_cast<std::size_t>(std::ceil(80 / scale.slot()));
  for (std::size_t age = history.size(); age-- > 0;) {
    const HistoryEntry& entry = history[age];
    const std::string when = format_timestamp(entry.measured_at);
    const double x = scale.x(age);
    if (age % labelled_every == 0) {
      svg.add(R"(<text class="tick" x="{}" y="{}" text-anchor="middle">{}</text>)", x, frame.bottom + 18,
              when.substr(0, when.find('T')));
    }
    const Markup tip("{}\nupload\t{}\ndownload\t{}", when,
                     format_rate(rate_of(entry.readings, Direction::h2d)),
                     format_rate(rate_of(entry.readings, Direction::d2h)));
    const Markup cursor(R"(<path class="cursor" d="M{} {}V{}"/>)", x, frame.top, frame.bottom);
    draw_tooltip(svg, tip, x - scale.slot() / 2, frame.top, x + scale.slot() / 2, frame.bottom, cursor);
  }
  return svg;
}

}  // namespace copyplan::report
