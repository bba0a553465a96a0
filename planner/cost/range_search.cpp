#include "planner/cost/range_search.hpp"

#include <algorithm>
#include <numeric>

#include "planner/cost/ranking.hpp"

namespace copyplan {
namespace {

// Outside these sizes every cost is a straight line, and one size in each octave is enough.
constexpr Bytes fine_from = 256;
constexpr Bytes fine_to = 64 * GiB;
constexpr Bytes steps_per_octave = 4;

// A stretch of one winner inside another's is most likely one or two noisy points. Up to this ratio of its
// ends, it must win by twice the noise to stay.
constexpr double widest_island = 16;
// A stretch between two different winners is dropped only if it is this narrow.
constexpr double widest_sliver = 3;
// An island that narrow rests on about one point, whose own spread says nothing of how far points scatter. To
// stay, it must win by this much somewhere.
constexpr double least_gain_of_one_point = 0.15;

struct Tolerance {
  double times_noise = 1;
  double at_least = 0;
};

struct Stretch {
  Bytes from = 0;
  Bytes to = max_bytes;
  std::optional<Strategy> winner;

  double breadth() const { return static_cast<double>(to) / static_cast<double>(from); }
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

}  // namespace

std::vector<Bytes> size_grid(const CostModel& model) {
  std::vector<Bytes> grid = model.knots();
  std::erase_if(grid, [](Bytes size) { return size > max_bytes; });
  for (Bytes octave = 1; octave <= max_bytes; octave *= 2) {
    const Bytes steps = octave >= fine_from && octave < fine_to ? steps_per_octave : 1;
    for (Bytes step = 0; step < steps; ++step) grid.push_back(octave + octave / steps * step);
  }
  sort_without_repeats(grid);
  return grid;
}

std::vector<Range> find_ranges(const CostModel& model, Widths widths, std::span<const Bytes> grid) {
  std::vector<Range> ranges;
  for (const Stretch& stretch : RangeSearch{model, widths, grid}.run()) {
    if (!stretch.winner) continue;
    ranges.push_back(
        {stretch.from, stretch.to == max_bytes ? std::nullopt : std::optional{stretch.to}, *stretch.winner});
  }
  return ranges;
}

}  // namespace copyplan
