#include <algorithm>
#include <array>
#include <limits>

#include "base/text.hpp"
#include "cli/html/charts.hpp"
#include "cli/render/answer_text.hpp"

namespace copyplan::report {
namespace {

double value_of(Quantity quantity, Bytes size, Seconds time) {
  return quantity == Quantity::time ? time.count() : static_cast<double>(size) / time.count();
}

// The whole name, or the half that tells it from the others, or nothing.
std::string_view name_within(Strategy strategy, double room) {
  const std::string_view half =
      strategy.allocation == Allocation::pageable ? name_of(strategy.transfer) : name_of(strategy.allocation);
  for (const std::string_view name : {name_of(strategy), half}) {
    if (label_width(name) + 4 < room) return name;
  }
  return {};
}

void widen(LogScale& scale, const LogScale& wanted) {
  scale.low = std::min(scale.low, wanted.low);
  scale.high = std::max(scale.high, wanted.high);
}

struct EndLabel {
  Strategy strategy;
  double line_x = 0;
  double line_y = 0;
  double y = 0;
};

// Moves labels, which are sorted from the top, as little as keeps them apart and inside the frame.
void spread_labels(std::vector<EndLabel>& labels, const Frame& frame) {
  constexpr double gap = 15;
  for (std::size_t last = 0; last < labels.size(); ++last) {
    // A run of labels that touch is centred on its lines, and takes in the run above if it then meets that.
    std::size_t first = last + 1;
    double sum = 0;
    double top = 0;
    do {
      sum += labels[--first].line_y;
      const auto count = static_cast<double>(last - first + 1);
      top = std::max(sum / count - gap * (count - 1) / 2, frame.top);
    } while (first > 0 && labels[first - 1].y + gap > top);
    for (std::size_t i = first; i <= last; ++i) labels[i].y = top + gap * static_cast<double>(i - first);
  }
  double ceiling = frame.bottom + gap;
  for (std::size_t i = labels.size(); i-- > 0;) ceiling = labels[i].y = std::min(labels[i].y, ceiling - gap);
}

class CurveChart {
 public:
  CurveChart(const SizeCurves& curves, std::span<const SizeCurves> peers, Quantity quantity,
             const Frame& frame, const Overlay* overlay)
      : curves_{curves}, quantity_{quantity}, frame_{frame}, overlay_{overlay} {
    fit_sizes(peers);
    fit_values(peers);
  }

  Markup draw() {
    draw_value_axis();
    draw_size_axis(svg_, frame_, x_);
    draw_winners();
    // An inner <svg> clips without an id, which would have to be unique in the page.
    svg_.add(R"(<svg x="{0}" y="{1}" width="{2}" height="{3}" viewBox="{0} {1} {2} {3}">)", frame_.left - 5,
             frame_.top, frame_.right - frame_.left + 10, frame_.bottom - frame_.top);
    for (const Line& line : curves_.lines) draw_spread(line);
    for (std::size_t i = curves_.lines.size(); i-- > 0;) draw_line(curves_.lines[i]);
    svg_.add("</svg>");
    draw_crossovers();
    draw_end_labels();
    if (overlay_) {
      svg_.add("{}", overlay_->draw(x_, y_));
    } else {
      draw_tooltips();
    }
    return svg_;
  }

 private:
  void fit_sizes(std::span<const SizeCurves> peers) {
    x_ = {std::numeric_limits<double>::max(), 0, frame_.left, frame_.right};
    for (const SizeCurves& peer : peers) {
      if (peer.lines.empty()) continue;
      x_.low = std::min(x_.low, static_cast<double>(peer.sizes.front()));
      x_.high = std::max(x_.high, static_cast<double>(peer.sizes.back()));
    }
    // Below 1 KiB a rate only restates the fixed overhead, and its decades would squash the rest.
    if (quantity_ == Quantity::bandwidth && x_.high >= MiB) x_.low = std::max<double>(x_.low, KiB);
    if (overlay_) widen(x_, overlay_->sizes);
  }

  void fit_values(std::span<const SizeCurves> peers) {
    y_ = {std::numeric_limits<double>::max(), 0, frame_.bottom, frame_.top};
    for (const SizeCurves& peer : peers) {
      for (const Line& line : peer.lines) {
        for (std::size_t i = 0; i < peer.sizes.size(); ++i) {
          if (!line.samples[i] || static_cast<double>(peer.sizes[i]) < x_.low) continue;
          const double value = value_of(quantity_, peer.sizes[i], line.samples[i]->timing.seconds);
          y_.low = std::min(y_.low, value / 1.6);
          y_.high = std::max(y_.high, value * 1.6);
        }
      }
    }
    y_.low = std::max(y_.low, y_.high / (quantity_ == Quantity::bandwidth ? 1e3 : 1e12));
    if (overlay_) widen(y_, overlay_->values);
    if (y_.high == 0) y_ = {1, 10, frame_.bottom, frame_.top};
  }

  bool visible(const Line& line, std::size_t i) const {
    return line.samples[i] && static_cast<double>(curves_.sizes[i]) >= x_.low;
  }

  double y_at(std::size_t i, Seconds time) const {
    // An interval may reach down to zero, which has no place on this scale.
    return y_(std::clamp(value_of(quantity_, curves_.sizes[i], time), y_.low / 100, y_.high * 100));
  }

  void draw_value_axis() {
    const bool fine = y_.high / y_.low < 2e3;
    const int last = static_cast<int>(std::log10(y_.high));
    for (int power = static_cast<int>(std::floor(std::log10(y_.low))); power <= last; ++power) {
      for (const int leading : {1, 2, 5}) {
        const double value = leading * std::pow(10.0, power);
        if (value < y_.low || value > y_.high || (leading != 1 && !fine)) continue;
        draw_value_tick(svg_, frame_, y_(value),
                        quantity_ == Quantity::time ? format_time(Seconds{value}) : format_rate(value));
      }
    }
  }

  void draw_spread(const Line& line) {
    Markup outline;
    const auto add = [&](std::size_t i, Seconds Timing::*edge) {
      if (visible(line, i))
        outline.add("{},{} ", x_(curves_.sizes[i]), y_at(i, line.samples[i]->timing.*edge));
    };
    for (std::size_t i = 0; i < curves_.sizes.size(); ++i) add(i, &Timing::low);
    for (std::size_t i = curves_.sizes.size(); i-- > 0;) add(i, &Timing::high);
    svg_.add(R"(<polygon class="spread s{}" points="{}"/>)", style_of(line.strategy), outline);
  }

  void draw_line(const Line& line) {
    constexpr double marker_gap = 20;
    const int style = style_of(line.strategy);
    Markup points;
    Markup markers;
    double last_marker = -marker_gap;
    for (std::size_t i = 0; i < curves_.sizes.size(); ++i) {
      if (!visible(line, i)) continue;
      const double x = x_(curves_.sizes[i]);
      const double y = y_at(i, line.samples[i]->timing.seconds);
      points.add("{},{} ", x, y);
      if (!line.samples[i]->measured || x - last_marker < marker_gap) continue;
      draw_marker(markers, style, x, y);
      last_marker = x;
    }
    svg_.add(R"(<g class="s{}"><polyline class="line" points="{}"/>{}</g>)", style, points, markers);
  }

  double x_within(Bytes size) const { return std::clamp(x_(size), frame_.left, frame_.right); }

  // A strip above the plot that names the winner at each size.
  void draw_winners() {
    for (const Range& range : curves_.ranges) {
      const double left = x_within(range.from_bytes);
      const double right = range.to_bytes ? x_within(*range.to_bytes + 1) : frame_.right;
      if (right <= left) continue;
      svg_.add(R"(<g class="s{}"><rect class="band" x="{}" y="{}" width="{}" height="18"/>)",
               style_of(range.strategy), left, frame_.top - 24, right - left);
      if (const std::string_view name = name_within(range.strategy, right - left); !name.empty()) {
        svg_.add(R"(<text class="name" x="{}" y="{}" text-anchor="middle">{}</text>)", (left + right) / 2,
                 frame_.top - 11, name);
      } else if (right - left > 9) {
        draw_marker(svg_, style_of(range.strategy), (left + right) / 2, frame_.top - 15);
      }
      svg_.add("</g>");
    }
    if (curves_.ranges.empty()) return;
    svg_.add(R"(<text class="tick" x="{}" y="{}" text-anchor="end">best</text>)", frame_.left - 7,
             frame_.top - 11);
  }

  // Curves rise to the right. So labels go to the upper left of a crossover in a plot of time, where the
  // lines are still low, and to its lower right in a plot of bandwidth, where they are already high.
  void draw_crossovers() {
    const bool above = quantity_ == Quantity::time;
    std::array<double, 4> taken_to{};  // How far each row of labels is filled.
    Markup labels;
    for (const Range& range : curves_.ranges) {
      const double x = x_(range.from_bytes);
      if (x <= frame_.left || x >= frame_.right) continue;
      svg_.add(R"(<path class="crossover" d="M{} {}V{}"/>)", x, frame_.top - 24, frame_.bottom);
      const std::string label = format_size(range.from_bytes);
      const double width = label_width(label) + 6;
      const bool leftwards = above ? x - width > frame_.left : x + width > frame_.right;
      const double start = leftwards ? x - width : x;
      auto* row = std::find_if(taken_to.begin(), taken_to.end(), [&](double end) { return end < start; });
      if (row == taken_to.end()) continue;
      *row = start + width;
      const double inset = 15 * static_cast<double>(row - taken_to.begin());
      labels.add(R"(<text class="threshold" x="{}" y="{}" text-anchor="{}">{}</text>)",
                 leftwards ? x - 4 : x + 4, above ? frame_.top + 12 + inset : frame_.bottom - 7 - inset,
                 leftwards ? "end" : "start", label);
    }
    svg_.add("{}", labels);
  }

  void draw_end_labels() {
    std::vector<EndLabel> labels;
    for (const Line& line : curves_.lines) {
      std::size_t last = curves_.sizes.size() - 1;
      while (!line.samples[last]) --last;
      if (!visible(line, last)) continue;
      labels.push_back(
          {line.strategy, x_(curves_.sizes[last]), y_at(last, line.samples[last]->timing.seconds)});
    }
    std::ranges::stable_sort(labels, {}, &EndLabel::line_y);
    spread_labels(labels, frame_);
    for (const EndLabel& label : labels) {
      svg_.add(R"(<g class="s{}"><path class="leader" d="M{} {}H{}L{} {}"/>)", style_of(label.strategy),
               label.line_x + 4, std::min(label.line_y, frame_.bottom), frame_.right + 4, frame_.right + 14,
               label.y);
      draw_margin_name(svg_, frame_, frame_.right + 17, label.y + 4, name_of(label.strategy));
      svg_.add("</g>");
    }
  }

  Markup tip_at(std::size_t i) const {
    const Bytes size = curves_.sizes[i];
    Markup tip{"{}", format_size(size)};
    for (const Range& range : curves_.ranges) {
      if (range.from_bytes <= size && size <= range.to_bytes.value_or(size)) {
        tip.add(": {} is best, {}", name_of(range.strategy), cli::describe_range(range, {}));
      }
    }
    for (const Line& line : curves_.lines) {
      if (!line.samples[i]) continue;
      const Timing& timing = line.samples[i]->timing;
      tip.add("\n{}\t{}{}\t{}\t{} to {}", name_of(line.strategy), line.samples[i]->measured ? "" : "≈ ",
              format_time(timing.seconds), format_rate(size, timing.seconds), format_time(timing.low),
              format_time(timing.high));
      if (line.samples[i]->threads > 1) tip.add("\t{} threads", line.samples[i]->threads);
    }
    return tip;
  }

  void draw_tooltips() {
    // Every power of two, and between them whatever a pointer can still hit.
    constexpr double narrowest = 4;
    std::vector<std::size_t> chosen;
    for (std::size_t i = 0; i < curves_.sizes.size(); ++i) {
      const Bytes size = curves_.sizes[i];
      if (static_cast<double>(size) < x_.low) continue;
      const bool crowded = !chosen.empty() && x_(size) - x_(curves_.sizes[chosen.back()]) < narrowest;
      if (crowded && (size & (size - 1)) != 0) continue;
      if (crowded) chosen.pop_back();
      chosen.push_back(i);
    }
    const auto x_of = [&](std::size_t n) { return x_(curves_.sizes[chosen[n]]); };
    for (std::size_t n = 0; n < chosen.size(); ++n) {
      const Markup cursor{R"(<path class="cursor" d="M{} {}V{}"/>)", x_of(n), frame_.top, frame_.bottom};
      draw_tooltip(svg_, tip_at(chosen[n]), n == 0 ? frame_.left - 5 : (x_of(n - 1) + x_of(n)) / 2,
                   frame_.top - 24, n + 1 == chosen.size() ? frame_.right + 5 : (x_of(n) + x_of(n + 1)) / 2,
                   frame_.bottom, cursor);
    }
  }

  const SizeCurves& curves_;
  Quantity quantity_;
  Frame frame_;
  const Overlay* overlay_;
  LogScale x_;
  LogScale y_;
  Markup svg_;
};

}  // namespace

Markup curve_chart(const SizeCurves& shown, std::span<const SizeCurves> peers, Quantity quantity,
                   const Frame& frame, const Overlay* overlay) {
  return CurveChart{shown, peers, quantity, frame, overlay}.draw();
}

}  // namespace copyplan::report
