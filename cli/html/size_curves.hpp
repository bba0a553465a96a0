#pragma once

#include <memory>
#include <optional>
#include <string_view>
#include <vector>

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

// One direction's contiguous copies. Strategies for ordinary memory have the planner's whole cost for a
// buffer that is used once, so their lines cross where `ranges` change. The others show a buffer that is
// ready.
struct SizeCurves {
  Direction direction = Direction::h2d;
  std::vector<Bytes> sizes;  // Rising. Two or more, unless there are no lines.
  std::vector<Line> lines;
  std::vector<Range> ranges;
};

SizeCurves size_curves(const std::shared_ptr<const ServedProfile>& served, Direction direction);

// What a strategy's line includes.
std::string_view line_note(Strategy strategy);

}  // namespace copyplan::report
