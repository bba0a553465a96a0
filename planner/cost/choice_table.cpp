#include "planner/cost/choice_table.hpp"

#include <cmath>

#include "planner/cost/range_search.hpp"
#include "planner/cost/usual_cost.hpp"

namespace copyplan {

ChoiceTable::ChoiceTable(const CostModel& model, Widths widths, std::span<const Bytes> grid)
    : ranges_{find_ranges(model, widths, grid)} {
  for (std::size_t index = 0; index < ranges_.size(); ++index) {
    add_gap(model, ranges_[index].from_bytes - 1);
    add_range(model, widths, grid, index);
  }
  add_gap(model, max_bytes);
  segments_.shrink_to_fit();
  for (std::uint32_t index = 0; index < segments_.size(); ++index) {
    first_of_bucket_.resize(bucket_of(segments_[index].to) + 1, index);
  }
}

void ChoiceTable::add_gap(const CostModel& model, Bytes to) {
  const Bytes from = segments_.empty() ? 1 : segments_.back().to + 1;
  if (from <= to) segments_.push_back({.from = from, .to = to, .choice = {usual_strategy(model.request())}});
}

void ChoiceTable::add_range(const CostModel& model, Widths widths, std::span<const Bytes> grid,
                            std::size_t index) {
  const Range& range = ranges_[index];
  const auto extent_at = [&](Bytes size) { return extent_of(model.request(), size, widths); };
  const std::vector<EligibleStrategy>& all = model.strategies(extent_at(range.from_bytes)).eligible;
  const EligibleStrategy& option = *std::ranges::find(all, range.strategy, &EligibleStrategy::strategy);
  const Bytes last = range.to_bytes.value_or(max_bytes);
  auto next = std::upper_bound(grid.begin(), grid.end(), range.from_bytes);
  for (Bytes from = range.from_bytes; from <= last; ++next) {
    const Bytes to = next == grid.end() ? last : std::min(last, *next - 1);
    const Cost start = model.best_cost_of(option, extent_at(from));
    const Seconds at_from = start.candidate.timing.seconds;
    const Seconds at_to = model.cost_of(option, *start.setting, extent_at(to)).candidate.timing.seconds;
    append({.from = from,
            .to = to,
            .at_from = at_from,
            .per_byte = to > from ? (at_to - at_from) / static_cast<double>(to - from) : Seconds{},
            .warmup = start.candidate.warmup,
            .choice = start.candidate.choice,
            .extrapolated = start.candidate.extrapolated,
            .setting = start.setting,
            .range = index});
    from = to + 1;
    if (next == grid.end()) break;
  }
}

// Most of the grid lies on the winner's straight stretches, so joining them makes the table several times
// smaller.
void ChoiceTable::append(const Segment& segment) {
  if (!segments_.empty()) {
    Segment& previous = segments_.back();
    const auto on_line = [&](Bytes size) {
      return std::abs(previous.at(size) / segment.at(size) - 1) < 1e-7;
    };
    if (previous.setting == segment.setting && previous.choice == segment.choice &&
        previous.extrapolated == segment.extrapolated && on_line(segment.from) && on_line(segment.to)) {
      previous.to = segment.to;
      return;
    }
  }
  segments_.push_back(segment);
}

}  // namespace copyplan
