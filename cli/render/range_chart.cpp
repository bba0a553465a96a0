#include "cli/render/range_chart.hpp"

#include <algorithm>
#include <cmath>

namespace copyplan::cli {

RangeChart draw_ranges(std::span<const Range> ranges, std::size_t most_cells) {
  constexpr auto labels = spelled("1 B", "1 KB", "1 MB", "1 GB", "1 TB", "1 PB");
  const auto decade_of = [](Bytes size) { return std::log10(static_cast<double>(std::max<Bytes>(size, 1))); };

  // Far enough for the last label, and to show that the last range goes on.
  const double last_start = ranges.empty() ? 0 : decade_of(ranges.back().from_bytes);
  const auto decades = std::max<std::size_t>(11, static_cast<std::size_t>(last_start) + 2);
  const std::size_t per_decade = std::clamp<std::size_t>(most_cells / decades, 2, 4);
  const std::size_t cells = decades * per_decade;
  const auto cell_of = [&](Bytes size) {
    return static_cast<std::size_t>(std::lround(decade_of(size) * static_cast<double>(per_decade)));
  };

  RangeChart chart;
  for (std::size_t i = 0; i < labels.size() && 3 * i * per_decade + labels[i].size() <= cells; ++i) {
    chart.axis.resize(3 * i * per_decade, ' ');
    chart.axis += labels[i];
  }
  for (const Range& range : ranges) {
    const std::size_t first = cell_of(range.from_bytes);
    const std::size_t end = range.to_bytes ? std::max(first + 1, cell_of(*range.to_bytes + 1)) : cells;
    std::string& bar = chart.bars.emplace_back();
    for (std::size_t cell = 0; cell < cells; ++cell) bar += cell >= first && cell < end ? "█" : "·";
  }
  return chart;
}

}  // namespace copyplan::cli
