#include "base/error.hpp"
#include "base/text.hpp"
#include "cli/html/charts.hpp"
#include "cli/html/document.hpp"
#include "cli/html/report.hpp"

namespace copyplan::report {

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
