#pragma once

#include <functional>
#include <span>

#include "cli/html/canvas.hpp"
#include "cli/html/size_curves.hpp"
#include "ipc/service.hpp"

// Each gives the inside of an <svg> of the frame's size.
namespace copyplan::report {

enum class Quantity { bandwidth, time };

// What a caller draws over the curves, and the sizes and values that the axes must reach for it.
struct Overlay {
  LogScale sizes;
  LogScale values;
  std::function<Markup(const LogScale& x, const LogScale& y)> draw;
};

// The curves of `shown`, which needs a line or an overlay. The axes span all of `peers`, so that neighbours
// can be compared. With an overlay, the spots to hover over are its own.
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
