#include "trace/findings/prices.hpp"

#include <algorithm>

#include "planner/advisor.hpp"
#include "planner/cost/usual_cost.hpp"
#include "planner/plan_notes.hpp"

namespace copyplan::trace {
namespace {

// A plan has the first touch of the pages as set-up, which a copy into new memory pays every time.
Seconds time_of(const CostedChoice& cost, const PlanRequest& copy) {
  return copy.memory == Memory::fresh ? cost.transfer + cost.setup : cost.transfer;
}

}  // namespace

PlanRequest typical_copy(const Group& group) {
  const std::uint64_t calls = std::max<std::uint64_t>(group.calls, 1);
  // A quarter, so that rows still fit with their gaps.
  PlanRequest copy{.bytes = std::clamp<Bytes>(group.bytes / calls, 1, max_bytes / 4),
                   .direction = group.operation == Operation::download ? Direction::d2h : Direction::h2d};
  const std::uint64_t parts = std::min(group.parts / calls, copy.bytes);
  if (parts <= 1 || (group.shape != Shape::rows && group.shape != Shape::batch)) return copy;
  const Bytes width = copy.bytes / parts;
  copy.bytes = width * parts;
  if (group.shape == Shape::batch) {
    copy.pieces = parts;
  } else {
    copy.rows = parts;
    copy.pitch = 2 * width;  // A trace holds no pitch, and this is the probe's.
  }
  return copy;
}

PlanRequest with_memory(PlanRequest copy, Memory memory) {
  copy.memory = memory;
  return copy;
}

PlanRequest as_one_block(PlanRequest copy) {
  copy.rows = copy.pieces = copy.pitch = std::nullopt;
  return copy;
}

std::optional<Seconds> Prices::plain(const PlanRequest& copy) const {
  Strategy strategy = usual_strategy(copy);
  if (copy.pieces) strategy.transfer = Transfer::batch;
  const auto cost = cost_as(profile(), copy, strategy);
  return cost && cost->transfer > Seconds{} ? std::optional{time_of(*cost, copy)} : std::nullopt;
}

std::optional<Seconds> Prices::at_best(const PlanRequest& copy) const {
  const auto pinned = plain(with_memory(copy, Memory::pinned));
  const auto pageable = plain(with_memory(copy, Memory::pageable));
  return pinned && pageable ? std::min(pinned, pageable) : pinned ? pinned : pageable;
}

std::optional<Staging> Prices::rerouted(const PlanRequest& copy) const {
  const std::vector<CostedChoice> candidates = cost_candidates(served_, as_guest(copy));
  if (candidates.empty() || !traits(candidates.front().choice.strategy).runs_in_library) return std::nullopt;
  return Staging{time_of(candidates.front(), copy), candidates.front().warmup};
}

double Prices::hidden_share(Direction direction) const {
  const Overlap* const overlap = overlap_for(profile().readings, pinned_copy, direction);
  return overlap ? overlap->hidden_share() : 0;
}

}  // namespace copyplan::trace
