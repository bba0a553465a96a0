#pragma once

#include "planner/cost/cost_model.hpp"

namespace copyplan {

// The interval that a plan states. A point's own spread tells whether two strategies differ, for they were
// measured side by side. It is too narrow for a promise about another size at another time.
class IntervalModel {
 public:
  explicit IntervalModel(const Profile& profile);

  // Widens the interval of a candidate that `model` costed with this setting, for this reuse.
  void widen(CostedChoice& candidate, const CostModel& model, const Setting& setting, const Extent& extent,
             std::uint64_t reuse) const;

 private:
  double host_spread_ = 0;
  double link_spread_ = 0;
  Seconds link_per_byte_{};
};

}  // namespace copyplan
