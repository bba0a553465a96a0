#pragma once

#include <algorithm>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "cli/html/canvas.hpp"
#include "ipc/service.hpp"
#include "planner/advisor.hpp"
#include "service/health/finding.hpp"
#include "service/health/record.hpp"
#include "trace/findings.hpp"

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

// The pages.

struct Contents {
  std::span<const DeviceRecord> records;
  std::span<const Finding> findings;
  std::string source;  // Such as "the daemon at /run/copyplan/copyplan.sock".
  std::string version;
  Timestamp made_at{};
  std::string host;  // Its name, if that is known.
};

// One HTML page that needs nothing else.
std::string html_page(const Contents& contents);

// A device's bandwidth against size in both directions, as an SVG file with a background of its own. Throws
// not_ready if the profile has no curve to draw.
std::string svg_plot(const std::shared_ptr<const ServedProfile>& served);

struct TraceContents {
  const trace::Trace& trace;
  const trace::Analysis& analysis;
  const trace::Profiles& profiles;
  std::string_view version;
};

// One HTML page that needs nothing else.
std::string trace_page(const TraceContents& contents);

inline constexpr std::size_t most_findings_on_page = 30;

// Its sections. Each is empty if it has nothing to show.
Markup timeline_section(const trace::Trace& trace, const trace::Analysis& analysis);
Markup points_section(const TraceContents& contents);

// Empty if it is not known.
std::string_view memory_word(trace::HostMemory memory);

}  // namespace copyplan::report
