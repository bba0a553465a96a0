#include <algorithm>
#include <array>
#include <limits>

#include "base/text.hpp"
#include "cli/html/canvas.hpp"
#include "cli/html/charts.hpp"

namespace copyplan::report {
namespace {

// The timed calls of one group.
struct CopyPoint {
  const trace::Group* group = nullptr;
  Direction direction = Direction::h2d;
  double size = 0;
  double rate = 0;
  std::size_t finding = 0;  // The number of the first that it is part of, or 0.
};

// The longest first.
std::vector<CopyPoint> points_of(const TraceContents& contents, std::uint32_t device) {
  constexpr std::size_t most = 300;
  const std::vector<trace::Group>& groups = contents.trace.groups;
  std::vector<std::size_t> numbers(groups.size());
  for (std::size_t i = contents.analysis.entries.size(); i-- > 0;) {
    for (const std::size_t finding : contents.analysis.entries[i].findings) {
      for (const std::uint32_t group : contents.analysis.findings[finding].groups) numbers[group] = i + 1;
    }
  }
  std::vector<CopyPoint> points;
  for (std::size_t i = 0; i < groups.size(); ++i) {
    const trace::Group& group = groups[i];
    const bool up = group.operation == trace::Operation::upload;
    if (group.device != device || (!up && group.operation != trace::Operation::download)) continue;
    if (group.bytes <= group.untimed.bytes || group.calls <= group.untimed.calls ||
        group.time < Seconds{1e-9})
      continue;
    const auto bytes = static_cast<double>(group.bytes - group.untimed.bytes);
    const double size = bytes / static_cast<double>(group.calls - group.untimed.calls);
    points.push_back({&group, up ? Direction::h2d : Direction::d2h, std::clamp<double>(size, 1, max_bytes),
                      std::max(bytes / group.time.count(), 1.0), numbers[i]});
  }
  std::ranges::stable_sort(points, std::greater{}, [](const CopyPoint& point) { return point.group->time; });
  if (points.size() > most) points.resize(most);
  return points;
}

// A point has the style of the curve on which copies from that memory should lie.
int style_of_memory(trace::HostMemory memory) {
  if (memory == trace::HostMemory::pageable) return style_of(pageable_copy);
  return memory == trace::HostMemory::pinned ? style_of(pinned_copy) : style_count - 1;
}

Markup tip_of(const CopyPoint& point, const trace::Trace& trace) {
  const trace::Group& group = *point.group;
  Markup tip{"{}\nCalls\t{}\nEach\t{}\nRate\t{}\nIn all\t{}",
             describe(trace.sites[group.site]),
             format_count(group.calls),
             format_size(static_cast<Bytes>(point.size)),
             format_rate(point.rate),
             format_time(group.time)};
  if (!memory_word(group.memory).empty()) tip.add("\nMemory\t{}", memory_word(group.memory));
  if (point.finding > 0) tip.add("\nFinding\t{}", point.finding);
  return tip;
}

// Smaller points lie on top, so that a pointer can reach them all.
Markup draw_points(const std::vector<CopyPoint>& points, Direction direction, const trace::Trace& trace,
                   const LogScale& x_of, const LogScale& y_of) {
  Markup svg;
  Markup numbers;
  std::vector<std::pair<double, double>> numbered;
  for (const CopyPoint& point : points) {
    if (point.direction != direction) continue;
    const double x = x_of(point.size);
    const double y = y_of(point.rate);
    const bool has_number = point.finding > 0 && std::ranges::none_of(numbered, [&](const auto& other) {
                              return std::hypot(other.first - x, other.second - y) < 18;
                            });
    const double radius =
        std::max(17 * std::sqrt(point.group->time / points.front().group->time), has_number ? 8 : 3.5);
    svg.add(R"(<g class="spot s{}"><title>{}</title><circle class="point" cx="{}" cy="{}" r="{}"/></g>)",
            style_of_memory(point.group->memory), tip_of(point, trace), x, y, radius);
    if (!has_number) continue;
    numbered.emplace_back(x, y);
    numbers.add(R"(<text class="name rank" x="{}" y="{}" text-anchor="middle">{}</text>)", x, y + 4,
                point.finding);
  }
  svg.add("{}", numbers);
  return svg;
}

// With room for the largest point's circle.
Overlay reach_of(const std::vector<CopyPoint>& points) {
  const auto sizes = std::ranges::minmax(points, {}, &CopyPoint::size);
  const auto rates = std::ranges::minmax(points, {}, &CopyPoint::rate);
  const double beside = std::max(3.0, std::pow(sizes.max.size / sizes.min.size, 0.06));
  const double above = std::max(2.0, std::pow(rates.max.rate / rates.min.rate, 0.08));
  return {.sizes = {sizes.min.size / beside, sizes.max.size * beside},
          .values = {rates.min.rate / above, rates.max.rate * above}};
}

// What a program gets without trying, what `run` gives it, and what the link can do.
SizeCurves reference_curves(const std::shared_ptr<const ServedProfile>& served, Direction direction) {
  if (!served) return {.direction = direction};
  SizeCurves curves = size_curves(served, direction);
  curves.ranges.clear();
  std::erase_if(curves.lines, [](const Line& line) {
    return line.strategy != pageable_copy && line.strategy != pageable_staged && line.strategy != pinned_copy;
  });
  return curves;
}

void add_points_legend(Markup& html, const std::vector<CopyPoint>& points,
                       const std::array<SizeCurves, 2>& curves) {
  using trace::HostMemory;
  html.add(R"(<ul class="legend">)");
  for (const auto& [memory, words] :
       {std::pair{HostMemory::pageable, "pageable memory"}, std::pair{HostMemory::pinned, "pinned memory"},
        std::pair{HostMemory::unknown, "other or unknown memory"}}) {
    const int style = style_of_memory(memory);
    if (std::ranges::none_of(
            points, [&](const CopyPoint& each) { return style_of_memory(each.group->memory) == style; }))
      continue;
    html.add(R"(<li><svg class="swatch s{}" width="12" height="12" aria-hidden="true">)"
             R"(<circle class="point" cx="6" cy="6" r="5"/></svg>Copies with {}</li>)",
             style, words);
  }
  for (const auto& [strategy, words] : {std::pair{pageable_copy, "The plain call, with pageable memory"},
                                        std::pair{pageable_staged, "Staged, as copyplan run does it"},
                                        std::pair{pinned_copy, "With pinned memory"}}) {
    if (curves[0].has(strategy) || curves[1].has(strategy))
      html.add("<li>{}{}</li>", swatch(style_of(strategy)), words);
  }
  html.add("</ul>\n");
}

void add_device_points(Markup& html, const TraceContents& contents, std::uint32_t device,
                       const std::vector<CopyPoint>& points) {
  const auto served = device < contents.profiles.size() ? contents.profiles[device] : nullptr;
  const std::string& name = contents.trace.devices[device].name;
  html.add(R"(<h3>{}</h3><p class="muted">)", name.empty() ? "A device that is not named" : name);
  if (served) {
    const Device& measured = served->profile.device;
    html.add("The curves were measured on <code>{}</code>, {}.</p>", label_of(measured), measured.name);
  } else {
    html.add("There are no curves without a profile.</p>");
  }
  const std::array curves{reference_curves(served, Direction::h2d), reference_curves(served, Direction::d2h)};
  add_points_legend(html, points, curves);
  const auto uploads =
      static_cast<std::size_t>(std::ranges::count(points, Direction::h2d, &CopyPoint::direction));
  const bool both_ways = uploads > 0 && uploads < points.size();
  html.add(R"(<div class="{}">)", both_ways ? "pair" : "wide");
  const double width = both_ways ? 600 : 1220;
  const Frame frame{.width = width,
                    .height = 344,
                    .left = 68,
                    .right = width - (served ? 128 : 30),
                    .top = 10,
                    .bottom = 310};
  Overlay overlay = reach_of(points);
  for (const SizeCurves& each : curves) {
    if (std::ranges::count(points, each.direction, &CopyPoint::direction) == 0) continue;
    overlay.draw = [&](const LogScale& x, const LogScale& y) {
      return draw_points(points, each.direction, contents.trace, x, y);
    };
    add_figure(html, heading_of(each.direction), "the rate of the copies against their size", frame,
               curve_chart(each, curves, Quantity::bandwidth, frame, &overlay));
  }
  html.add("</div>\n");
}

}  // namespace

Markup points_section(const TraceContents& contents) {
  constexpr std::size_t most_shown = 8;
  Markup devices;
  std::size_t count = 0;
  for (std::uint32_t device = 0; device < contents.trace.devices.size(); ++device) {
    const std::vector<CopyPoint> points = points_of(contents, device);
    if (!points.empty() && ++count <= most_shown) add_device_points(devices, contents, device, points);
  }
  if (count == 0) return {};
  Markup html{
      R"(<section id="rates"><h2>Rate against size</h2><p class="muted">A point stands for the copies of one )"
      "size at one site. Its area is the time that they took, and its number is their finding's."};
  if (count > most_shown) html.add(" These are the first {} of {} devices.", most_shown, format_count(count));
  html.add("</p>{}</section>\n", devices);
  return html;
}

}  // namespace copyplan::report
