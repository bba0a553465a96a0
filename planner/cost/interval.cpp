#include "planner/cost/interval.hpp"

#include <algorithm>
#include <vector>

#include "planner/cost/ranking.hpp"
#include "planner/model/curve_doubt.hpp"

namespace copyplan {
namespace {

// A link's rate is so steady within one probe that its samples hide how it differs from run to run.
constexpr double least_doubt = 0.02;

// The plain call is the CPU's work at every size, and is sampled throughout the probe.
double host_spread_in(const Profile& profile) {
  std::vector<double> spreads;
  for (const Direction direction : both_directions) {
    const Curve* plain = profile.find({.strategy = pageable_copy, .direction = direction});
    if (plain == nullptr) continue;
    for (const Point& point : plain->points()) spreads.push_back(spread_of(point.timing));
  }
  if (spreads.empty()) return 0;
  const auto middle = spreads.begin() + std::ssize(spreads) / 2;
  std::ranges::nth_element(spreads, middle);
  return *middle;
}

}  // namespace

IntervalModel::IntervalModel(const Profile& profile) : host_spread_{host_spread_in(profile)} {
  const Curve* pinned = profile.find({.strategy = pinned_copy});
  if (pinned == nullptr || profile.device.kind != DeviceKind::gpu) return;
  const Point& last = pinned->points().back();
  link_per_byte_ = last.timing.seconds / static_cast<double>(last.bytes);
}

void IntervalModel::widen(CostedChoice& candidate, const CostModel& model, const Setting& setting,
                          const Extent& extent, std::uint64_t reuse) const {
  Timing& timing = candidate.timing;
  const Cost wide = model.terms_of(setting, extent, {.widens = true});
  const Timing terms = amortised(wide.running, wide.setup, reuse);
  // Whatever is not the link's time follows the host's pace, however steady that was at these few points.
  const Seconds on_link = link_per_byte_ * static_cast<double>(extent.bytes * setting.legs.size());
  const double host_share = on_link < timing.seconds ? 1 - on_link / timing.seconds : 0;
  timing.low = std::clamp(terms.low, Seconds{}, timing.low);
  timing.high = std::max(terms.high, timing.high);
  timing = widened(timing, least_doubt + host_spread_ * host_share);
}

}  // namespace copyplan
