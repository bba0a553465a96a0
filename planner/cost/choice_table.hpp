#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <numeric>
#include <span>
#include <vector>

#include "planner/cost/cost_model.hpp"
#include "planner/cost/ranking.hpp"
#include "planner/cost/usual_cost.hpp"

namespace copyplan {

// Outside these sizes every cost is a straight line, and one size in each octave is enough.
inline constexpr Bytes fine_from = 256;
inline constexpr Bytes fine_to = 64 * GiB;
inline constexpr Bytes steps_per_octave = 4;

// Sizes close enough that no winner hides between two: the model's knots, and a few in each octave.
inline std::vector<Bytes> size_grid(const CostModel& model) {
  std::vector<Bytes> grid = model.knots();
  std::erase_if(grid, [](Bytes size) { return size > max_bytes; });
  for (Bytes octave = 1; octave <= max_bytes; octave *= 2) {
    const Bytes steps = octave >= fine_from && octave < fine_to ? steps_per_octave : 1;
    for (Bytes step = 0; step < steps; ++step) grid.push_back(octave + octave / steps * step);
  }
  sort_without_repeats(grid);
  return grid;
}

struct Stretch {
  Bytes from = 0;
  Bytes to = max_bytes;
  std::optional<Strategy> winner;

  double breadth() const { return static_cast<double>(to) / static_cast<double>(from); }
};

// A stretch of one winner inside another's is most likely one or two noisy points. Up to this ratio of its
// ends, it must win by twice the noise to stay.
inline constexpr double widest_island = 16;
// A stretch between two different winners is dropped only if it is this narrow.
inline constexpr double widest_sliver = 3;
// An island that narrow rests on about one point, whose own spread says nothing of how far points scatter. To
// stay, it must win by this much somewhere.
inline constexpr double least_gain_of_one_point = 0.15;

struct Tolerance {
  double times_noise = 1;
  double at_least = 0;
};

class RangeSearch {
 public:
  RangeSearch(const CostModel& model, Widths widths, std::span<const Bytes> grid)
      : model_{model}, widths_{widths}, grid_{grid} {}

  std::vector<Stretch> run() {
    sweep();
    while (absorb_one()) join_equals();
    return std::move(stretches_);
  }

 private:
  void cost_at(Bytes size) { model_.cost_all(extent_of(model_.request(), size, widths_), costs_); }

  std::optional<Strategy> winner_at(Bytes size) {
    cost_at(size);
    if (costs_.empty()) return std::nullopt;
    return winner_of(costs_, model_.request().goal).candidate.choice.strategy;
  }

  void sweep() {
    stretches_.push_back({.from = 1, .winner = winner_at(1)});
    Bytes below = 1;
    for (const Bytes size : grid_) {
      const auto winner = winner_at(size);
      while (winner != stretches_.back().winner) {
        const Bytes above =
            first_where(below, size, [&](Bytes at) { return winner_at(at) != stretches_.back().winner; });
        stretches_.back().to = above - 1;
        stretches_.push_back({.from = above, .winner = winner_at(above)});
        below = above;
      }
      below = size;
    }
  }

  bool keeps_up_at(Strategy strategy, Bytes size, Tolerance tolerance) {
    cost_at(size);
    const Goal goal = model_.request().goal;
    return std::any_of(costs_.begin(), costs_.end(), [&](const Cost& cost) {
      if (cost.candidate.choice.strategy != strategy) return false;
      const CostedChoice& cheapest = cheapest_of(costs_, goal).candidate;
      const double loss = score_of(cost.candidate, goal) - score_of(cheapest, goal);
      return loss <= tolerance.at_least * goal_time(cheapest.timing, goal) ||
             within_noise(cost.candidate, cheapest, goal, tolerance.times_noise);
    });
  }

  bool keeps_up(Strategy strategy, const Stretch& stretch, Tolerance tolerance) {
    const auto first = std::upper_bound(grid_.begin(), grid_.end(), stretch.from);
    const auto last = std::lower_bound(first, grid_.end(), stretch.to);
    return keeps_up_at(strategy, stretch.from, tolerance) && keeps_up_at(strategy, stretch.to, tolerance) &&
           std::all_of(first, last, [&](Bytes size) { return keeps_up_at(strategy, size, tolerance); });
  }

  std::optional<Strategy> absorbing_neighbour(std::size_t index) {
    const Stretch& stretch = stretches_[index];
    const auto before = index > 0 ? stretches_[index - 1].winner : std::nullopt;
    const auto after = index + 1 < stretches_.size() ? stretches_[index + 1].winner : std::nullopt;
    const bool island = before && before == after;
    if (!island && stretch.breadth() > widest_sliver) return std::nullopt;
    const Tolerance tolerance{
        .times_noise = stretch.breadth() <= widest_island ? 2.0 : 1.0,
        .at_least = island && stretch.breadth() <= widest_sliver ? least_gain_of_one_point : 0};
    for (const auto& neighbour : {before, after}) {
      if (neighbour && keeps_up(*neighbour, stretch, tolerance)) return neighbour;
    }
    return std::nullopt;
  }

  // The narrowest first, so that a noisy crossing settles in its middle.
  bool absorb_one() {
    std::vector<std::size_t> order(stretches_.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(order, {}, [&](std::size_t index) { return stretches_[index].breadth(); });
    for (const std::size_t index : order) {
      if (const auto neighbour = absorbing_neighbour(index)) {
        stretches_[index].winner = neighbour;
        return true;
      }
    }
    return false;
  }

  void join_equals() {
    std::size_t kept = 0;
    for (std::size_t i = 1; i < stretches_.size(); ++i) {
      if (stretches_[i].winner == stretches_[kept].winner) {
        stretches_[kept].to = stretches_[i].to;
      } else {
        stretches_[++kept] = stretches_[i];
      }
    }
    stretches_.resize(kept + 1);
  }

  const CostModel& model_;
  Widths widths_;
  std::span<const Bytes> grid_;
  std::vector<Cost> costs_;
  std::vector<Stretch> stretches_;
};

// The winner of each size, without flicker. Sizes at which every strategy is ruled out are in no range.
inline std::vector<Range> find_ranges(const CostModel& model, Widths widths, std::span<const Bytes> grid) {
  std::vector<Range> ranges;
  for (const Stretch& stretch : RangeSearch{model, widths, grid}.run()) {
    if (!stretch.winner) continue;
    ranges.push_back(
        {stretch.from, stretch.to == max_bytes ? std::nullopt : std::optional{stretch.to}, *stretch.winner});
  }
  return ranges;
}

// The advice for every size, with its time as straight lines. It points into the model.
class ChoiceTable {
 public:
  struct Segment {
    Bytes from = 0;
    Bytes to = 0;
    Seconds at_from{};
    Seconds per_byte{};
    Seconds warmup{};
    Choice choice;
    bool extrapolated = false;
    // Null, and the choice is the usual one, where everything is ruled out.
    const Setting* setting = nullptr;
    std::size_t range = 0;

    Seconds at(Bytes size) const { return at_from + per_byte * static_cast<double>(size - from); }
  };

  ChoiceTable(const CostModel& model, Widths widths, std::span<const Bytes> grid)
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

  std::span<const Range> ranges() const { return ranges_; }

  // The size is from 1 to max_bytes.
  const Segment& find(Bytes size) const noexcept {
    const Segment* segment = &segments_[first_of_bucket_[bucket_of(size)]];
    while (segment->to < size) ++segment;
    return *segment;
  }

 private:
  // Eight buckets to an octave leave about one segment to look at, where a binary search would mispredict at
  // each step.
  static constexpr unsigned bucket_bits = 3;
  static constexpr std::size_t bucket_of(Bytes size) {
    const auto shift = static_cast<unsigned>(std::bit_width(size >> (bucket_bits + 1)));
    return (std::size_t{shift} << bucket_bits) + (size >> shift);
  }

  void add_range(const CostModel& model, Widths widths, std::span<const Bytes> grid, std::size_t index) {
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

  void add_gap(const CostModel& model, Bytes to) {
    const Bytes from = segments_.empty() ? 1 : segments_.back().to + 1;
    if (from <= to)
      segments_.push_back({.from = from, .to = to, .choice = {usual_strategy(model.request())}});
  }

  // Most of the grid lies on the winner's straight stretches, so joining them makes the table several times
  // smaller.
  void append(const Segment& segment) {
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

  std::vector<Range> ranges_;
  std::vector<Segment> segments_;
  std::vector<std::uint32_t> first_of_bucket_;
};

}  // namespace copyplan
