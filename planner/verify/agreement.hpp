#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "planner/model/profile.hpp"

namespace copyplan {

// Advice that differs is as good if it costs no more than this much extra.
inline constexpr double agreement_tolerance = 0.05;

struct Disagreement {
  PlanRequest request;
  Strategy first;
  Strategy second;
  double extra_cost = 0;  // Of the first's advice over the second's, by the second profile's curves.
};

struct Agreement {
  std::size_t cases = 0;
  std::size_t same = 0;
  std::size_t close = 0;                    // Another strategy, within the tolerance.
  std::vector<Disagreement> disagreements;  // The rest, the costliest first.

  double share() const {
    return cases == 0 ? 0 : static_cast<double>(same + close) / static_cast<double>(cases);
  }
};

// How often two profiles of one device give the same advice, over random requests.
Agreement compare_advice(const ServedProfile& first, const ServedProfile& second, std::uint64_t seed,
                         int cases);

}  // namespace copyplan
