#include "planner/cost/cost_model.hpp"

#include <algorithm>
#include <cmath>
#include <vector>

#include "planner/cost/ranking.hpp"
#include "planner/model/curve.hpp"

namespace copyplan {
namespace {

// More threads must gain this much, since they take cores from the caller.
constexpr double worth_more_threads = 0.02;

// Threads that only just keep the link busy fall behind whenever the host is busy. A probe sees that in the
// slow samples, long before it moves the median.
double jitter_of(const Timing& timing) { return timing.high / timing.seconds; }

bool does_as_well(const CostedChoice& fewer, const CostedChoice& chosen, double best_score, Goal goal) {
  const double loss = (score_of(fewer, goal) - best_score) / goal_time(fewer.timing, goal);
  if (std::abs(loss) > worth_more_threads) return loss < 0;
  return jitter_of(fewer.timing) <= jitter_of(chosen.timing) + worth_more_threads;
}

Timing warm_transfer_of(const Leg& leg, Bytes size, CurveReader& reader) {
  const Timing warm = reader.at(*leg.warm.with_cache, size);
  if (leg.warm.cold == leg.contiguous) return warm;
  return reader.at(*leg.contiguous, size) * (warm.seconds / leg.warm.cold->at(size).seconds);
}

Timing transfer_of(const Leg& leg, const Extent& extent, CurveReader& reader) {
  if (leg.warm.covers(extent.bytes)) return warm_transfer_of(leg, extent.bytes, reader);
  if (leg.link != nullptr && !leg.contiguous->covers(extent.bytes)) {
    const Timing staged = reader.at(*leg.contiguous, extent.bytes);
    return staged * std::max(1.0, leg.link->at(extent.bytes).seconds / staged.seconds);
  }
  if (leg.contiguous != nullptr) return reader.at(*leg.contiguous, extent.bytes);
  if (leg.in_place.one == nullptr) return leg.shaped.at(reader, extent);
  return leg.in_place.at(reader, extent.bytes, leg.migrates_all ? std::max(leg.passes, 1.0) : leg.passes);
}

// The fixed costs of the two calls add up, and so does whatever of the shorter copy is not hidden.
Timing estimate_duplex(const Setting& setting, const Timing& in_turn, Bytes size, CurveReader& reader) {
  const auto on_the_link = [size](const Leg& leg) {
    return std::max(leg.contiguous->at(size).seconds - leg.contiguous->at(1).seconds, Seconds{});
  };
  const Seconds shorter = std::min(on_the_link(setting.legs.front()), on_the_link(setting.legs.back()));
  reader.extrapolated = true;
  return in_turn * (1 - setting.opposite_copies->hidden_share() * shorter / in_turn.seconds);
}

Timing kernel_of(const Leg& leg, const Extent& extent, CurveReader& reader) {
  if (leg.copy_alone == nullptr) return {};
  return excess_over(leg.copy_and_kernel.at(reader, extent.bytes, leg.passes),
                     reader.at(*leg.copy_alone, bytes_read(extent.bytes, leg.passes)));
}

Timing first_touch_of(const Leg& leg, const Extent& extent, CurveReader& reader) {
  if (leg.first_use == nullptr) return {};
  const Timing first = reader.at(*leg.first_use, extent.host_touched);
  const Timing later = reader.at(*leg.later_use, extent.host_touched);
  // Member by member, so that one use adds up to the measured first transfer, its interval included.
  if (leg.later_use == leg.contiguous && first.seconds > later.seconds) return first + later * -1;
  return excess_over(first, later);
}

// A driver cuts small buffers from a block that it has pinned already. Two may overflow it where one fits.
Timing setup_of(const Curve& curve, const Choice& choice, Bytes size, Bytes buffers, CurveReader& reader) {
  const Timing apart = reader.at(curve, size) * static_cast<double>(buffers);
  const bool from_driver =
      choice.strategy.allocation == Allocation::pinned && choice.allocator == Allocator::driver;
  if (buffers == 1 || !from_driver || !curve.covers(size * buffers)) return apart;
  const Timing together = reader.at(curve, size * buffers);
  return together.seconds > apart.seconds ? together : apart;
}

// The first pass finds what the download left in the cache, and the later ones what the first left.
Timing cpu_read_of(const Setting& setting, Bytes size, double passes, CurveReader& reader) {
  const CacheCurves& then_read = setting.legs.back().then_read;
  if (!then_read.covers(size)) return setting.cpu_read.at(reader, size, passes);
  const Timing cold = setting.cpu_read.at(reader, size, 1);
  const Timing measured = excess_over(then_read.with_cache->at(size), then_read.cold->at(size));
  // A small read is less than the noise between two curves, which must not make it dearer than a cold one.
  const Timing first = measured.seconds < cold.seconds ? measured : cold;
  if (passes <= 1) return first * passes;
  return first + excess_over(setting.cpu_read.at(reader, size, passes), cold);
}

// The curve whose chunk size and routine were tuned for the most similar use.
const Curve& tuned_curve(const Leg& leg, const Extent& extent, bool single_use) {
  if (leg.contiguous == nullptr) return leg.shaped.base.nearest(extent);
  if (single_use && leg.first_use != nullptr) return *leg.first_use;
  for (const CacheCurves& cache : {leg.then_read, leg.warm}) {
    if (cache.covers(extent.bytes) && cache.cold == leg.contiguous) return *cache.with_cache;
  }
  return *leg.contiguous;
}

void tune(Choice& choice, const Leg& leg, const Extent& extent, bool single_use) {
  const Point& point = tuned_curve(leg, extent, single_use).nearest(extent.bytes);
  choice.chunk_bytes = point.chunk_bytes;
  choice.routine = point.routine;
}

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

CostModel::CostModel(const Profile& profile, const Policy& policy, const PlanRequest& request)
    : request_{request}, pin_budget_{tighter(policy.pin_budget, request.pin_budget)} {
  if (!extent_of(request, 1, Widths::aligned).contiguous)
    shaped_ = strategies_for(profile, policy, request, Form::shaped);
  if (extent_of(request, max_bytes, Widths::aligned).contiguous) {
    contiguous_ = strategies_for(profile, policy, request, Form::contiguous);
  }
}

Bytes CostModel::pinned_by(const EligibleStrategy& option, const Extent& extent) const {
  return option.own_pinned_bytes + (option.pins_buffer ? extent.host_span * buffers_of(request_) : 0);
}

Cost CostModel::terms_of(const Setting& setting, const Extent& extent, CurveReader reader) const {
  Timing transfer;
  Timing kernel;
  Timing setup;
  Seconds hideable{};
  const auto buffers = static_cast<Bytes>(buffers_of(request_));
  for (const Leg& leg : setting.legs) {
    const Timing moved = transfer_of(leg, extent, reader);
    transfer = transfer + moved;
    kernel = kernel + kernel_of(leg, extent, reader);
    if (leg.overlap != nullptr) hideable += moved.seconds * leg.overlap->hidden_share();
    // A round trip touches each page for the first time only once.
    const Timing touch = first_touch_of(leg, extent, reader);
    if (buffers > 1 || touch.seconds > setup.seconds) setup = buffers > 1 ? setup + touch : touch;
  }
  if (setting.opposite_copies != nullptr) transfer = estimate_duplex(setting, transfer, extent.bytes, reader);
  for (const Curve* curve : setting.setup)
    setup = setup + setup_of(*curve, setting.choice, extent.host_span, buffers, reader);
  const Timing cpu_read = setting.cpu_read.one != nullptr
                              ? cpu_read_of(setting, extent.bytes, *request_.cpu_passes, reader)
                              : Timing{};

  const Timing running = transfer + kernel + cpu_read;
  CostedChoice candidate{.choice = setting.choice,
                         .timing = amortised(running, setup, request_.reuse),
                         .transfer = transfer.seconds,
                         .kernel = kernel.seconds,
                         .cpu_read = cpu_read.seconds,
                         .setup = setup.seconds,
                         .warmup = setting.warmup,
                         .extrapolated = reader.extrapolated};
  if (hideable > Seconds{}) candidate.hidden = hideable * std::min(1.0, *request_.compute / transfer.seconds);
  if (uses_staging(setting.choice.strategy))
    tune(candidate.choice, setting.legs.front(), extent, request_.reuse == 1);
  return {candidate, running, setup, &setting};
}

Cost CostModel::cost_of(const EligibleStrategy& option, const Setting& setting, const Extent& extent) const {
  Cost cost = terms_of(setting, extent, {});
  cost.candidate.pinned_bytes = pinned_by(option, extent);
  return cost;
}

// Settings come by rising count of threads. Going down from the most, the last that does as well wins.
Cost CostModel::best_cost_of(const EligibleStrategy& option, const Extent& extent) const {
  Cost chosen = cost_of(option, option.settings.back(), extent);
  const auto score = [&](const CostedChoice& candidate) { return score_of(candidate, request_.goal); };
  double best_score = score(chosen.candidate);
  for (auto setting = option.settings.rbegin() + 1; setting != option.settings.rend(); ++setting) {
    const Cost cost = cost_of(option, *setting, extent);
    const bool fewer_threads = setting->choice.threads < chosen.candidate.choice.threads;
    if (fewer_threads ? does_as_well(cost.candidate, chosen.candidate, best_score, request_.goal)
                      : score(cost.candidate) <= score(chosen.candidate)) {
      chosen = cost;
    }
    best_score = std::min(best_score, score(cost.candidate));
  }
  return chosen;
}

void CostModel::cost_all(const Extent& extent, std::vector<Cost>& costs) const {
  const std::vector<EligibleStrategy>& all = strategies(extent).eligible;
  costs.clear();
  costs.reserve(all.size());
  for (const EligibleStrategy& option : all) {
    if (admits(option, extent)) costs.push_back(best_cost_of(option, extent));
  }
}

std::vector<Bytes> CostModel::knots() const {
  const std::uint64_t count = request_.rows.value_or(request_.pieces.value_or(1));
  std::vector<Bytes> sizes{count};
  for (const StrategySet* strategies : {&contiguous_, &shaped_}) {
    for (const Curve* curve : strategies->curves) {
      for (const Point& point : curve->points()) sizes.push_back(point.bytes);
      sizes.push_back(curve->points().back().bytes + 1);
      if (buffers_of(request_) == 1) continue;
      for (const Point& point : curve->points()) sizes.push_back(std::max<Bytes>(point.bytes / 2, 1));
      sizes.push_back(curve->points().back().bytes / 2 + 1);
    }
    for (const Bytes width : strategies->widths) {
      // The odd, wide and pitched layouts end with a step, one width past their last.
      if (width < max_bytes / count)
        sizes.insert(sizes.end(), {width * count, (width + 1) * count - 1, (width + 1) * count});
    }
  }
  return sizes;
}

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
