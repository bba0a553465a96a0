#include <algorithm>
#include <array>
#include <map>
#include <optional>
#include <set>

#include "base/text.hpp"
#include "cli/html/canvas.hpp"
#include "cli/html/charts.hpp"

namespace copyplan::report {
namespace {

struct Lane {
  std::string_view name;
  int style = 0;
};
constexpr std::array<Lane, 5> lanes{
    {{"Uploads", 1}, {"Downloads", 2}, {"On the device", 5}, {"Pinning", 4}, {"Waiting", 6}}};
constexpr std::size_t waiting_lane = 4;
constexpr std::size_t column_count = 270;
constexpr double lane_height = 40;

std::size_t lane_of(trace::Operation operation) {
  if (operation == trace::Operation::upload) return 0;
  if (operation == trace::Operation::download) return 1;
  if (operation == trace::Operation::device_copy) return 2;
  return operation == trace::Operation::pin || operation == trace::Operation::unpin ? 3 : waiting_lane;
}

// The stretch of the run that is drawn, in seconds.
struct Window {
  double start = 0;
  double end = 0;
  double column() const { return (end - start) / column_count; }
};

// Zooms in on the copies if they fill only a part of the run, as when the program is slow to start.
Window window_of(const trace::Trace& trace) {
  Window used{trace.timeline.front().start.count(), 0};
  for (const trace::Span& span : trace.timeline)
    used.end = std::max(used.end, (span.start + span.length).count());
  const double wall = std::max(trace.wall.count(), used.end);
  const double margin = std::max({(used.end - used.start) / 50, used.end * 1e-9, 1e-6});
  if (used.end - used.start > 0.7 * wall) return {0, wall};
  return {std::max(used.start - margin, 0.0), used.end + margin};
}

struct Slice {
  double seconds = 0;
  std::map<std::uint32_t, double> by_site;
};

class ProcessTimeline {
 public:
  ProcessTimeline(const trace::Trace& trace, std::uint32_t process, Window window)
      : trace_{trace}, process_{process}, window_{window} {
    for (const trace::Span& span : trace.timeline) {
      if (span.process == process) add(span);
    }
    for (std::size_t lane = 0; lane < lanes.size(); ++lane) {
      if (std::ranges::any_of(slices_[lane], [](const Slice& slice) { return !slice.by_site.empty(); }))
        shown_.push_back(lane);
    }
    constexpr double top = 22;
    const double bottom = top + lane_height * static_cast<double>(shown_.size());
    frame_ = {.width = 1220, .height = bottom + 26, .left = 104, .right = 1184, .top = top, .bottom = bottom};
  }

  const Frame& frame() const { return frame_; }

  Markup draw(const trace::Analysis& analysis) const {
    Markup svg;
    draw_time_axis(svg);
    for (std::size_t row = 0; row < shown_.size(); ++row)
      draw_lane(svg, shown_[row], frame_.top + lane_height * static_cast<double>(row + 1));
    draw_finding_marks(svg, analysis);
    for (std::size_t column = 0; column < column_count; ++column) draw_column_tooltip(svg, column);
    return svg;
  }

 private:
  // One call waits and then copies. Of calls that were merged, only the sums are known.
  void add(const trace::Span& span) {
    const trace::Group& group = trace_.groups[span.group];
    if (group.operation == trace::Operation::launch) return;
    const double start = span.start.count();
    const double end = start + span.length.count();
    const double turn = std::min(start + span.waited.count(), end);
    const bool single = span.calls == 1;
    if (span.waited > Seconds{})
      spread(waiting_lane, group.site, start, single ? turn : end, span.waited.count());
    spread(lane_of(group.operation), group.site, single ? turn : start, end, span.busy.count());
  }

  void spread(std::size_t lane, std::uint32_t site, double start, double end, double seconds) {
    const auto position = [&](double time) {
      return std::clamp((time - window_.start) / window_.column(), 0.0, column_count - 1e-6);
    };
    const double first = position(start);
    const double last = position(end);
    for (auto column = static_cast<std::size_t>(first); static_cast<double>(column) <= last; ++column) {
      const auto left = static_cast<double>(column);
      const double share =
          last > first ? (std::min(last, left + 1) - std::max(first, left)) / (last - first) : 1;
      slices_[lane][column].seconds += seconds * share;
      slices_[lane][column].by_site[site] += seconds * share;
    }
  }

  double x_of(std::size_t column) const {
    return frame_.left + (frame_.right - frame_.left) * static_cast<double>(column) / column_count;
  }

  double x_at(double time) const {
    return frame_.left +
           (frame_.right - frame_.left) * (time - window_.start) / (window_.end - window_.start);
  }

  // The middle of the span in which a finding's calls took longest.
  std::optional<double> worst_moment(const trace::Finding& finding) const {
    const std::set<std::uint32_t> groups{finding.groups.begin(), finding.groups.end()};
    std::optional<double> moment;
    Seconds longest{};
    for (const trace::Span& span : trace_.timeline) {
      const Seconds time =
          finding.cause == trace::Cause::queued_work || finding.cause == trace::Cause::blocks_host
              ? span.waited
              : span.busy;
      if (span.process != process_ || time <= longest || !groups.contains(span.group)) continue;
      longest = time;
      moment = (span.start + span.length / 2).count();
    }
    return moment;
  }

  // Where two marks would touch, only that of the more costly finding is drawn.
  void draw_finding_marks(Markup& svg, const trace::Analysis& analysis) const {
    std::vector<double> taken;
    for (std::size_t i = 0; i < std::min(analysis.entries.size(), most_findings_on_page); ++i) {
      const std::optional<double> moment =
          worst_moment(analysis.findings[analysis.entries[i].findings.front()]);
      if (!moment) continue;
      const double x = x_at(*moment);
      if (std::ranges::any_of(taken, [&](double other) { return std::abs(other - x) < 19; })) continue;
      taken.push_back(x);
      svg.add(R"(<circle class="mark" cx="{0}" cy="11" r="9"/><path class="mark" d="M{0} 20v10"/>)"
              R"(<text class="name rank" x="{0}" y="15" text-anchor="middle">{1}</text>)",
              x, i + 1);
    }
  }

  // With as many digits as tell times that are `step` apart.
  std::string clock_text(double time, double step) const {
    const auto [unit, name] = window_.end >= 7200  ? std::pair{60.0, "min"}
                              : window_.end >= 1.0 ? std::pair{1.0, "s"}
                                                   : std::pair{1e-3, "ms"};
    const int digits = std::max(0, static_cast<int>(std::ceil(-std::log10(step / unit) - 1e-9)));
    return fmt::format("{:.{}f} {}", time / unit, digits, name);
  }

  void draw_time_axis(Markup& svg) const {
    const double unit = window_.end >= 7200 ? 60 : 1;
    const double least = (window_.end - window_.start) / 12 / unit;
    const double decade = std::pow(10, std::floor(std::log10(least)));
    const double step = unit * decade * (least > 5 * decade ? 10 : least > 2 * decade ? 5 : 2);
    const double first = std::ceil(window_.start / step) * step;
    for (int i = 0; i <= 12 && first + i * step <= window_.end; ++i) {
      const double time = first + i * step;
      draw_column_tick(svg, frame_, x_at(time), clock_text(time, step));
    }
  }

  void draw_lane(Markup& svg, std::size_t lane, double base) const {
    constexpr double full = lane_height - 8;
    Markup bars;
    for (std::size_t column = 0; column < column_count; ++column) {
      const Slice& slice = slices_[lane][column];
      if (slice.by_site.empty()) continue;
      const double height = std::clamp(full * slice.seconds / window_.column(), 1.5, full);
      bars.add("M{} {}v-{}H{}V{}z", x_of(column), base, height, x_of(column + 1), base);
    }
    svg.add(R"(<g class="lane s{0}"><rect x="{1}" y="{2}" width="{3}" height="{4}"/><path d="{5}"/>)"
            R"(<text class="name" x="{6}" y="{7}" text-anchor="end">{8}</text></g>)",
            lanes[lane].style, frame_.left, base - full, frame_.right - frame_.left, full, bars,
            frame_.left - 10, base - full / 2 + 4, lanes[lane].name);
  }

  void draw_column_tooltip(Markup& svg, std::size_t column) const {
    Markup rows;
    for (const std::size_t lane : shown_) {
      const Slice& slice = slices_[lane][column];
      if (slice.by_site.empty()) continue;
      const auto most =
          std::ranges::max_element(slice.by_site, {}, [](const auto& each) { return each.second; });
      rows.add("\n{}\t{}\t{}{}", lanes[lane].name,
               slice.seconds > 0 ? format_time(Seconds{slice.seconds}) : "not timed",
               slice.by_site.size() > 1 ? "mostly " : "", describe(trace_.sites[most->first]));
    }
    if (rows.text().empty()) return;
    const double start = window_.start + window_.column() * static_cast<double>(column);
    const Markup tip{"{} to {}{}", clock_text(start, window_.column()),
                     clock_text(start + window_.column(), window_.column()), rows};
    const Markup cursor{R"(<path class="cursor" d="M{} {}V{}"/>)", (x_of(column) + x_of(column + 1)) / 2,
                        frame_.top, frame_.bottom};
    draw_tooltip(svg, tip, x_of(column), frame_.top, x_of(column + 1), frame_.bottom, cursor);
  }

  const trace::Trace& trace_;
  std::uint32_t process_;
  Window window_;
  std::vector<std::array<Slice, column_count>> slices_{lanes.size()};
  std::vector<std::size_t> shown_;
  Frame frame_;
};

// Those with the most time in copies and waits first.
std::vector<std::uint32_t> busiest_processes(const trace::Trace& trace) {
  std::map<std::uint32_t, Seconds> times;
  for (const trace::Span& span : trace.timeline) times[span.process] += span.busy + span.waited;
  std::vector<std::uint32_t> order;
  order.reserve(times.size());
  for (const auto& [process, time] : times) order.push_back(process);
  std::ranges::stable_sort(order, std::greater{}, [&](std::uint32_t process) { return times[process]; });
  return order;
}

}  // namespace

Markup timeline_section(const trace::Trace& trace, const trace::Analysis& analysis) {
  constexpr std::size_t most_shown = 8;
  if (trace.timeline.empty()) return {};
  const Window window = window_of(trace);
  Markup html{
      R"(<section id="timeline"><h2>Timeline</h2><p class="muted">A bar is as high as its share of the )"
      "time. A number marks where that finding's calls took longest."};
  if (window.start > 0 || window.end < trace.wall.count())
    html.add(" Only the part of the run that has copies or waits is drawn.");
  std::vector<std::uint32_t> processes = busiest_processes(trace);
  if (processes.size() > most_shown) {
    html.add(" These are the busiest {} of {} processes.", most_shown, format_count(processes.size()));
    processes.resize(most_shown);
  }
  html.add("</p>");
  std::ranges::sort(processes);
  for (const std::uint32_t index : processes) {
    const trace::Process& process = trace.processes[index];
    const ProcessTimeline timeline{trace, index, window};
    add_figure(html, fmt::format("Process {}{}", process.id, process.name.empty() ? "" : ": " + process.name),
               "copies and waits over time", timeline.frame(), timeline.draw(analysis));
  }
  html.add("</section>\n");
  return html;
}

}  // namespace copyplan::report
