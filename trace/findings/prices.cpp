#include "trace/findings/prices.hpp"

#include <algorithm>

#include "planner/advisor.hpp"
#include "planner/cost/usual_cost.hpp"
#include "planner/model/pinning_rules.hpp"
#include "planner/model/staging_rules.hpp"
#include "planner/plan_notes.hpp"

namespace copyplan::trace {
namespace {

// A plan has the first touch of the pages as set-up, which a copy into new memory pays every time.
Seconds time_of(const CostedChoice& cost, const PlanRequest& copy) {
  return copy.memory == Memory::fresh ? cost.transfer + cost.setup : cost.transfer;
}

// To load libcopyplan-reroute, read the profile and prepare its plans. No probe measures that.
constexpr Seconds library_start{15e-3};

// The link's part of a staged copy is the same in any program. The rest is the CPU's, and so is nearly all of
// a plain copy: where the program's plain copies were slower than the probe's, that rest will be too.
Seconds staged_in_program(const Prices& prices, const PlanRequest& copy, Seconds staged, Seconds measured) {
  const Seconds on_link = std::min(prices.at_best(as_one_block(copy)).value_or(staged), staged);
  const double pace = std::max(measured / prices.plain(copy).value_or(measured), 1.0);
  return on_link + (staged - on_link) * pace;
}

PlanRequest as_burst(PlanRequest copy) {
  copy.sync = Sync::last;
  return copy;
}

// Zero if it cannot be told.
Bytes size_of_a_pin(const Prices& prices, const Portion& pins) {
  if (pins.bytes > 0) return whole_number(pins.bytes / std::max(pins.calls, 1.0));
  const auto large = prices.pinning(GiB, Allocator::driver);
  return large ? whole_number(pins.time_each() / *large * static_cast<double>(GiB)) : 0;
}

}  // namespace

PlanRequest typical_copy(const Group& group) {
  const std::uint64_t calls = std::max<std::uint64_t>(group.calls, 1);
  // A quarter, so that rows still fit with their gaps.
  PlanRequest copy{.bytes = std::clamp<Bytes>(group.bytes / calls, 1, max_bytes / 4),
                   .direction = group.operation == Operation::download ? Direction::d2h : Direction::h2d};
  const std::uint64_t parts = std::min(group.parts / calls, copy.bytes);
  if (parts <= 1 || (group.shape != Shape::rows && group.shape != Shape::batch)) return copy;
  const Bytes width = copy.bytes / parts;
  copy.bytes = width * parts;
  if (group.shape == Shape::batch) {
    copy.pieces = parts;
  } else {
    copy.rows = parts;
    copy.pitch = 2 * width;  // A trace holds no pitch, and this is the probe's.
  }
  return copy;
}

PlanRequest with_memory(PlanRequest copy, Memory memory) {
  copy.memory = memory;
  return copy;
}

PlanRequest as_one_block(PlanRequest copy) {
  copy.rows = copy.pieces = copy.pitch = std::nullopt;
  return copy;
}

std::optional<Seconds> Prices::plain(const PlanRequest& copy) const {
  Strategy strategy = usual_strategy(copy);
  if (copy.pieces) strategy.transfer = Transfer::batch;
  const auto cost = cost_as(profile(), copy, strategy);
  return cost && cost->transfer > Seconds{} ? std::optional{time_of(*cost, copy)} : std::nullopt;
}

std::optional<Seconds> Prices::at_best(const PlanRequest& copy) const {
  const auto pinned = plain(with_memory(copy, Memory::pinned));
  const auto pageable = plain(with_memory(copy, Memory::pageable));
  return pinned && pageable ? std::min(pinned, pageable) : pinned ? pinned : pageable;
}

std::optional<Staging> Prices::rerouted(const PlanRequest& copy) const {
  const std::vector<CostedChoice> candidates = cost_candidates(served_, as_guest(copy));
  if (candidates.empty() || !traits(candidates.front().choice.strategy).runs_in_library) return std::nullopt;
  return Staging{time_of(candidates.front(), copy), candidates.front().warmup};
}

std::optional<Seconds> Prices::plain_in_burst(const PlanRequest& copy) const { return plain(as_burst(copy)); }

std::optional<Staging> Prices::queued(const PlanRequest& copy) const {
  // A trace holds no gaps, and a loop that only uploads leaves about this one.
  constexpr Seconds usual_gap{4e-6};
  PlanRequest request = as_guest(as_burst(copy));
  request.threads = helpers_in_burst(copy.bytes, usual_gap) + 1;
  for (const CostedChoice& cost : cost_candidates(served_, request)) {
    if (!traits(cost.choice.strategy).in_bursts) continue;
    if (cost.choice.strategy != pageable_queued) break;
    return Staging{cost.transfer, cost.warmup};
  }
  return std::nullopt;
}

std::optional<Seconds> Prices::pinning(Bytes size, Allocator allocator) const {
  const Curve* const curve =
      profile().find({.term = Term::allocate, .strategy = pinned_copy, .allocator = allocator});
  if (!curve || curve->empty() || curve->at(size).seconds <= Seconds{}) return std::nullopt;
  return curve->at(size).seconds;
}

double Prices::hidden_share(Direction direction) const {
  const Overlap* const overlap = overlap_for(profile().readings, pinned_copy, direction);
  return overlap ? overlap->hidden_share() : 0;
}

RunGain& RunGain::operator+=(const RunGain& other) {
  saved += other.saved;
  best_call = std::max(best_call, other.best_call);
  warmup = std::max(warmup, other.warmup);
  return *this;
}

bool run_would_try(const Group& group) {
  return typical_copy(group).bytes >= least_staged_on_trial && group.reroutable.calls > group.calls / 2;
}

RunGain run_gain(const Prices& prices, const PlanRequest& copy, const Portion& calls) {
  if (calls.time <= Seconds{} || copy.bytes < least_to_reroute) return {};
  // There the plain call is a copy within host memory already, so `run` backs off unless pages must be
  // faulted in.
  if (prices.profile().device.kind == DeviceKind::cpu && copy.memory != Memory::fresh) return {};
  const bool seen_as_used = copy.memory == Memory::fresh && copy.bytes < least_size_to_inspect;
  if (seen_as_used && !prices.rerouted(with_memory(copy, Memory::pageable))) return {};
  const auto way = prices.rerouted(copy);
  if (!way) return {};

  // The program's own time counts, and not the profile's: its data may be in the cache, or in a mapped file.
  const Seconds plain = calls.time_each();
  const Seconds staged = staged_in_program(prices, copy, way->time, plain);
  if (plain < staged * least_gain_over_plain) return {};
  const bool compares_early =
      calls.calls >= 3 && staged > prices.plain(copy).value_or(plain) * close_to_plain;
  const Seconds each = plain - staged * (1 + 1 / parts_per_comparison);
  return {.saved = each * (calls.calls - (compares_early ? 1 : 0)), .best_call = each, .warmup = way->warmup};
}

RunGain run_gain_in_burst(const Prices& prices, const PlanRequest& copy, const Portion& calls) {
  if (calls.empty() || copy.direction != Direction::h2d || copy != as_one_block(copy))
    return run_gain(prices, copy, calls);
  const auto way = prices.queued(copy);
  const auto usual = prices.plain_in_burst(copy);
  if (!way || !usual) return run_gain(prices, copy, calls);
  const Seconds plain = calls.time_each();
  const Seconds queued = way->time * std::max(plain / *usual, 1.0);
  if (plain < queued * least_gain_over_plain) return {};
  return {.saved = (plain - queued) * calls.calls, .best_call = plain - queued, .warmup = way->warmup};
}

std::optional<Seconds> quick_pinning_time(const Prices& prices, const Portion& pins) {
  const auto each = prices.pinning(size_of_a_pin(prices, pins), Allocator::huge_pages);
  return each ? std::optional{std::min(*each * pins.calls, pins.time)} : std::nullopt;
}

RunGain run_gain_in_pinning(const Prices& prices, const Group& pins) {
  const Portion calls = Portion::of(pins.reroutable).within(Portion::of(pins));
  const Bytes size = size_of_a_pin(prices, calls);
  const auto quick = quick_pinning_time(prices, calls);
  if (calls.empty() || size < least_to_prefault || !quick) return {};
  const Bytes left_alone = (repays_setting_up - 1) / size;
  const Seconds each = (calls.time - *quick) / calls.calls;
  return {.saved = each * std::max(calls.calls - static_cast<double>(left_alone), 0.0), .best_call = each};
}

double share_after_setup(const RunGain& gain, std::size_t processes) {
  if (gain.saved <= Seconds{}) return 0;
  // Copies stay plain until what they could have saved has reached the price of a ring.
  const Seconds forgone = std::max(gain.warmup - gain.best_call, Seconds{});
  const Seconds setup = (library_start + gain.warmup + forgone) * static_cast<double>(processes);
  return std::max(1 - setup / gain.saved, 0.0);
}

}  // namespace copyplan::trace
