#pragma once

#include <algorithm>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "cli/html/canvas.hpp"
#include "ipc/service.hpp"
#include "planner/advisor.hpp"

namespace copyplan::report {

struct Sample {
  Timing timing;
  int threads = 0;
  bool measured = false;  // At this very size, as opposed to between two that were.
};

struct Line {
  Strategy strategy;
  std::vector<std::optional<Sample>> samples;  // One for each size; unset outside the measured span.
};

// One direction's contiguous copies. Strategies for pageable memory have the planner's whole cost for a
// buffer that is used once, so their lines cross where `ranges` change. The others show a buffer that is
// ready.
struct SizeCurves {
  Direction direction = Direction::h2d;
  std::vector<Bytes> sizes;  // Rising. Two or more, unless there are no lines.
  std::vector<Line> lines;
  std::vector<Range> ranges;

  bool has(Strategy strategy) const { return std::ranges::count(lines, strategy, &Line::strategy) > 0; }
};

SizeCurves size_curves(const std::shared_ptr<const ServedProfile>& served, Direction direction);

// What a strategy's line includes.
std::string_view line_note(Strategy strategy);

// Each chart below is the inside of an <svg> of the frame's size.

enum class Quantity { bandwidth, time };

// What a caller draws over the curves, and the sizes and values that the axes must reach for it.
struct Overlay {
  LogScale sizes;
  LogScale values;
  std::function<Markup(const LogScale& x, const LogScale& y)> draw;
};

// The curves of `shown`, which needs a line or an overlay. The axes span all of `peers`, so that neighbours
// can be compared. With an overlay, only the overlay has tooltips.
Markup curve_chart(const SizeCurves& shown, std::span<const SizeCurves> peers, Quantity quantity,
                   const Frame& frame, const Overlay* overlay = nullptr);

// The winner over size and reuse, from 1 byte to `largest`. The request gives the direction and the memory.
Markup winner_map(const std::shared_ptr<const ServedProfile>& served, PlanRequest request, Bytes largest,
                  const Frame& frame);

// Of two or more entries, newest first.
Markup history_chart(std::span<const HistoryEntry> history, const Frame& frame);

// The sizes of a range, such as "700 KB to 12 MB".
std::string span_of(const Range& range);

}  // namespace copyplan::report
