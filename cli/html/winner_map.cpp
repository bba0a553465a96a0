#include <algorithm>

#include "base/text.hpp"
#include "cli/html/charts.hpp"
#include "cli/render/answer_text.hpp"

namespace copyplan::report {
namespace {

constexpr int reuse_rows = 11;  // 1, 2, 4 and so on to 1,024.

struct Cell {
  Range range;
  int row = 0;  // From the bottom.
  double left = 0;
  double right = 0;
};

const Cell* cell_at(const std::vector<Cell>& cells, int row, double x) {
  for (const Cell& cell : cells) {
    if (cell.row == row && cell.left <= x && x < cell.right) return &cell;
  }
  return nullptr;
}

// The cell with room for the strategy's name that lies deepest in its region. Null if none has room.
const Cell* place_for_name(const std::vector<Cell>& cells, Strategy strategy) {
  const Cell* best = nullptr;
  double best_score = 0;
  for (const Cell& cell : cells) {
    if (cell.range.strategy != strategy || cell.right - cell.left < label_width(name_of(strategy))) continue;
    const auto rows_beyond = [&](int step) {
      for (int rows = 0;; ++rows) {
        const Cell* next = cell_at(cells, cell.row + step * (rows + 1), (cell.left + cell.right) / 2);
        if (!next || next->range.strategy != strategy) return rows;
      }
    };
    const double score = (cell.right - cell.left) * (1 + std::min(rows_beyond(1), rows_beyond(-1)));
    if (score > best_score) best = &cell;
    best_score = std::max(score, best_score);
  }
  return best;
}

double row_top(const Frame& frame, int row) {
  return frame.bottom - (frame.bottom - frame.top) * (row + 1) / reuse_rows;
}

double row_text(const Frame& frame, int row) {
  return (row_top(frame, row) + row_top(frame, row - 1)) / 2 + 4;
}

void draw_borders(Markup& svg, const std::vector<Cell>& cells, const Frame& frame) {
  Markup path;
  for (const Cell& cell : cells) {
    const double top = row_top(frame, cell.row);
    if (cell.range.from_bytes > 1) path.add("M{} {}V{}", cell.left, top, row_top(frame, cell.row - 1));
    for (const Cell& above : cells) {
      const double left = std::max(cell.left, above.left);
      const double right = std::min(cell.right, above.right);
      if (above.row == cell.row + 1 && above.range.strategy != cell.range.strategy && left < right) {
        path.add("M{} {}H{}", left, top, right);
      }
    }
  }
  svg.add(R"(<path class="border" d="{}"/>)", path);
}

// In each region that has room, and for every strategy in a key beside the map.
void name_regions(Markup& svg, const std::vector<Cell>& cells, const Frame& frame) {
  double key_y = frame.top;
  for (const CatalogueEntry& entry : catalogue()) {
    const auto wins = [&](const Cell& cell) { return cell.range.strategy == entry.strategy; };
    if (std::none_of(cells.begin(), cells.end(), wins)) continue;
    const int style = style_of(entry.strategy);
    svg.add(
        R"svg(<g class="s{0}"><rect class="key" x="{1}" y="{2}" width="14" height="14" fill="url(#hatch{0})"/>)svg",
        style, frame.right + 7, key_y);
    draw_margin_name(svg, frame, frame.right + 25, key_y + 11, entry.name);
    key_y += 20;
    if (const Cell* cell = place_for_name(cells, entry.strategy)) {
      svg.add(R"(<text class="name halo" x="{}" y="{}" text-anchor="middle">{}</text>)",
              (cell->left + cell->right) / 2, row_text(frame, cell->row), entry.name);
    }
    svg.add("</g>");
  }
}

}  // namespace

Markup winner_map(const std::shared_ptr<const ServedProfile>& served, PlanRequest request, Bytes largest,
                  const Frame& frame) {
  const LogScale x{1, static_cast<double>(largest), frame.left, frame.right};
  Markup svg;
  draw_size_axis(svg, frame, x);
  svg.add(
      R"svg(<text class="tick" transform="translate(14 {}) rotate(-90)" text-anchor="middle">transfers per buffer</text>)svg",
      (frame.top + frame.bottom) / 2);

  std::vector<Cell> cells;
  for (int row = 0; row < reuse_rows; ++row) {
    request.reuse = std::uint64_t{1} << row;
    svg.add(R"(<text class="tick" x="{}" y="{}" text-anchor="end">{}</text>)", frame.left - 7,
            row_text(frame, row), format_count(request.reuse));
    for (const Range& range : winners(served, request)) {
      if (range.from_bytes >= largest) break;
      cells.push_back(
          {range, row, x(range.from_bytes), x(std::min(range.to_bytes.value_or(largest) + 1, largest))});
    }
  }

  Markup spots;
  for (const Cell& cell : cells) {
    const double top = row_top(frame, cell.row);
    const double bottom = row_top(frame, cell.row - 1);
    svg.add(R"svg(<rect class="cell" x="{}" y="{}" width="{}" height="{}" fill="url(#hatch{})"/>)svg",
            cell.left, top, cell.right - cell.left, bottom - top, style_of(cell.range.strategy));
    const Markup tip(
        "{}\n{}\t{}",
        cell.row == 0 ? "Used once" : "Used " + format_count(std::uint64_t{1} << cell.row) + " times",
        name_of(cell.range.strategy), cli::describe_range(cell.range, {}));
    draw_tooltip(spots, tip, cell.left, top, cell.right, bottom);
  }
  draw_borders(svg, cells, frame);
  name_regions(svg, cells, frame);
  svg.add(R"(<g class="cells">{}</g>)", spots);
  return svg;
}

}  // namespace copyplan::report
