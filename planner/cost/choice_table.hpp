#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <span>
#include <vector>

#include "planner/cost/cost_model.hpp"

namespace copyplan {

// Sizes close enough that no winner hides between two: the model's knots, and a few in each octave.
std::vector<Bytes> size_grid(const CostModel& model);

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

  ChoiceTable(const CostModel& model, Widths widths, std::span<const Bytes> grid);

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

  void add_range(const CostModel& model, Widths widths, std::span<const Bytes> grid, std::size_t index);
  void add_gap(const CostModel& model, Bytes to);
  void append(const Segment& segment);

  std::vector<Range> ranges_;
  std::vector<Segment> segments_;
  std::vector<std::uint32_t> first_of_bucket_;
};

}  // namespace copyplan
