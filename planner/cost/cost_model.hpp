#pragma once

#include <optional>
#include <vector>

#include "planner/cost/strategy_set.hpp"

namespace copyplan {

// What one setting costs at one size.
struct Cost {
  CostedChoice candidate;
  Timing running;  // Per transfer, without the set-up.
  Timing setup;
  const Setting* setting = nullptr;
};

// The costs of one request at any size. It points into the profile, and the request's own size is ignored.
class CostModel {
 public:
  CostModel(const Profile& profile, const Policy& policy, const PlanRequest& request);

  const PlanRequest& request() const { return request_; }
  const std::optional<Bytes>& pin_budget() const { return pin_budget_; }

  // A rectangle turns contiguous at the size where its rows fill their pitch.
  const StrategySet& strategies(Form form) const { return form == Form::contiguous ? contiguous_ : shaped_; }
  const StrategySet& strategies(const Extent& extent) const {
    return extent.contiguous ? contiguous_ : shaped_;
  }

  Bytes pinned_by(const EligibleStrategy& option, const Extent& extent) const;
  bool within_budget(const EligibleStrategy& option, const Extent& extent) const {
    return !pin_budget_ || pinned_by(option, extent) <= *pin_budget_;
  }
  bool admits(const EligibleStrategy& option, const Extent& extent) const {
    return extent.bytes <= option.largest_bytes && within_budget(option, extent);
  }

  // As cost_of, but it leaves the pinned bytes at zero.
  Cost terms_of(const Setting& setting, const Extent& extent, CurveReader reader) const;
  Cost cost_of(const EligibleStrategy& option, const Setting& setting, const Extent& extent) const;
  Cost best_cost_of(const EligibleStrategy& option, const Extent& extent) const;

  // Replaces `costs` with those of the eligible strategies that it admits, in the catalogue's order.
  void cost_all(const Extent& extent, std::vector<Cost>& costs) const;

  // The sizes at which a cost may bend or leave what was measured.
  std::vector<Bytes> knots() const;

 private:
  PlanRequest request_;
  std::optional<Bytes> pin_budget_;
  StrategySet contiguous_;
  StrategySet shaped_;
};

// The prediction interval that a plan states. The spread of a point's samples is enough to compare two
// strategies, which were measured side by side, but is too narrow for another size at another time.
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
