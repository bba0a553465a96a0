#include "cli/html/charts.hpp"

#include <algorithm>
#include <set>

#include "base/error.hpp"
#include "base/text.hpp"
#include "cli/html/canvas.hpp"
#include "planner/advisor.hpp"
#include "service/health/record.hpp"

namespace copyplan::report {
namespace {

std::set<Bytes> measured_sizes(const Profile& profile, Strategy strategy, Direction direction) {
  std::set<Bytes> sizes;
  for (const Series& series : profile.series) {
    if (!is_plain_transfer(series.key, strategy, direction)) continue;
    for (const Point& point : series.curve.points()) sizes.insert(point.bytes);
  }
  sizes.erase(0);
  return sizes;
}

std::optional<Sample> sample_at(const Profile& profile, const SeriesKey& key, Bytes size,
                                const std::vector<CostedChoice>& candidates) {
  if (traits(key.strategy).own_buffer) {
    const Curve* curve = profile.find(key);
    return curve ? std::optional{Sample{curve->at(size)}} : std::nullopt;
  }
  for (const CostedChoice& candidate : candidates) {
    if (candidate.choice.strategy == key.strategy) return Sample{candidate.timing, candidate.choice.threads};
  }
  return std::nullopt;
}

}  // namespace

SizeCurves size_curves(const std::shared_ptr<const ServedProfile>& served, Direction direction) {
  SizeCurves curves{.direction = direction, .ranges = winners(served, {.direction = direction})};
  std::vector<std::set<Bytes>> own_sizes;
  std::set<Bytes> all_sizes;
  for (const CatalogueEntry& entry : catalogue()) {
    std::set<Bytes> sizes = measured_sizes(served->profile, entry.strategy, direction);
    if (entry.role != Role::contiguous || sizes.size() < 2) continue;
    all_sizes.insert(sizes.begin(), sizes.end());
    own_sizes.push_back(std::move(sizes));
    curves.lines.push_back({entry.strategy});
  }
  if (curves.lines.empty()) return curves;

  // The planner is straight between points, which is a bend on logarithmic axes.
  for (Bytes size = 1; size < *all_sizes.rbegin(); size *= 2) {
    if (size > *all_sizes.begin()) all_sizes.insert(size);
  }
  curves.sizes.assign(all_sizes.begin(), all_sizes.end());

  for (const Bytes size : curves.sizes) {
    const auto candidates = cost_candidates(*served, {.bytes = size, .direction = direction});
    for (std::size_t i = 0; i < curves.lines.size(); ++i) {
      Line& line = curves.lines[i];
      auto sample =
          sample_at(served->profile, {.strategy = line.strategy, .direction = direction}, size, candidates);
      const bool spanned = *own_sizes[i].begin() <= size && size <= *own_sizes[i].rbegin();
      if (!spanned || (sample && sample->timing.seconds <= Seconds{})) sample.reset();
      if (sample) sample->measured = own_sizes[i].contains(size);
      line.samples.push_back(sample);
    }
  }
  std::erase_if(curves.lines, [](const Line& line) {
    return std::ranges::none_of(line.samples, [](const auto& each) { return each.has_value(); });
  });
  return curves;
}

std::string_view line_note(Strategy strategy) {
  if (traits(strategy).own_buffer) return "already allocated";
  if (strategy.allocation == Allocation::registered) return "with registering";
  return uses_staging(strategy) ? "best thread count" : "";
}

std::string svg_plot(const std::shared_ptr<const ServedProfile>& served) {
  const Profile& profile = served->profile;
  const Device& device = profile.device;
  std::vector curves{size_curves(served, Direction::h2d), size_curves(served, Direction::d2h)};
  std::erase_if(curves, [](const SizeCurves& each) { return each.lines.empty(); });
  if (curves.empty()) {
    throw Exception{Failure::not_ready,
                    fmt::format("the profile of {} has no curve to draw; re-probe", label_of(device))};
  }

  // Small enough that its text stays legible in the column of a README.
  constexpr Frame frame{.width = 500, .height = 330, .right = 356, .top = 46, .bottom = 300};
  constexpr double margin = 12;
  constexpr double header = 70;
  const double width = 2 * (frame.width + margin);
  const double height = header + frame.height + 28;
  const std::string title = fmt::format("{}, through {}", device.name, traits(device.api).display_name);

  Markup svg;
  svg.add(
      R"(<svg xmlns="http://www.w3.org/2000/svg" class="chart" width="{0}" height="{1}" viewBox="0 0 {0} {1}" )"
      "role=\"img\">\n<title>Bandwidth against size: {2}</title>\n<style>",
      width, height, title);
  svg.add_asset(chart_style);
  svg.add("</style>\n<rect class=\"card\" x=\"0.5\" y=\"0.5\" width=\"{}\" height=\"{}\" rx=\"10\"/>\n",
          width - 1, height - 1);
  svg.add(R"(<text class="title" x="24" y="32">{}</text><text class="note" x="24" y="52">)"
          "Bandwidth against size, for a buffer that is used once. The strip names the best way from "
          "pageable memory.</text>\n",
          title);
  for (std::size_t i = 0; i < curves.size(); ++i) {
    svg.add(R"svg(<g transform="translate({} {})"><text class="caption" x="{}" y="12">{}</text>{}</g>)svg"
            "\n",
            margin + static_cast<double>(i) * frame.width, header, frame.left,
            heading_of(curves[i].direction), curve_chart(curves[i], curves, Quantity::bandwidth, frame));
  }
  svg.add(
      R"(<text class="tick" x="24" y="{}">Registering is counted; pinned and write-combined buffers are already )"
      "allocated. Shading shows the spread. From a {} probe by copyplan, {}.</text>\n</svg>\n",
      height - 15, name_of(profile.effort), format_timestamp(profile.measured_at));
  return svg.text();
}

}  // namespace copyplan::report
