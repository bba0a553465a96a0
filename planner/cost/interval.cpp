#include "planner/cost/cost_model.hpp"

#include <algorithm>
#include <vector>

#include "planner/cost/ranking.hpp"
#include "planner/model/curve.hpp"

namespace copyplan {
namespace {

// A link's rate is so steady within one probe that its samples hide how it differs from run to run.
constexpr double least_uncertainty = 0.02;

// A probe sees one minute of the host. Later runs on a shared host were up to this many of its spreads away.
constexpr double host_drift = 3.5;
constexpr double link_drift = 2.5;

// Whatever its spread, no host has been seen to change its pace by more between a probe and a later run.
constexpr double most_drift = 0.3;

// Staging hides the CPU's work behind the link's only while the host keeps its pace.
constexpr double least_host_share_of_staging = 0.3;

// From here up, a pinned copy's time is the link's.
constexpr Bytes link_bound_from = 4 * MiB;

// In the less steady direction. The plain copies are sampled throughout the probe.
double usual_spread_of(Strategy strategy, Bytes from, const Profile& profile) {
  double usual = 0;
  for (const Direction direction : both_directions) {
    const Curve* plain = profile.find({.strategy = strategy, .direction = direction});
    if (plain == nullptr) continue;
    std::vector<double> spreads;
    for (const Point& point : plain->points()) {
      if (point.bytes >= from) spreads.push_back(spread_of(point.timing));
    }
    if (spreads.empty()) continue;
    const auto middle = spreads.begin() + std::ssize(spreads) / 2;
    std::ranges::nth_element(spreads, middle);
    usual = std::max(usual, *middle);
  }
  return usual;
}

}  // namespace

IntervalModel::IntervalModel(const Profile& profile)
    : host_spread_{usual_spread_of(pageable_copy, 0, profile)},
      link_spread_{usual_spread_of(pinned_copy, link_bound_from, profile)} {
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
  const double host_share =
      std::max(on_link < timing.seconds ? 1 - on_link / timing.seconds : 0,
               uses_staging(candidate.choice.strategy) ? least_host_share_of_staging : 0);
  const double drift = host_drift * host_spread_ * host_share + link_drift * link_spread_ * (1 - host_share);
  timing.low = std::clamp(terms.low, Seconds{}, timing.low);
  timing.high = std::max(terms.high, timing.high);
  timing = widened(timing, std::clamp(drift, least_uncertainty, most_drift));
}

}  // namespace copyplan
