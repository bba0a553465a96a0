#include "trace/findings/run_model.hpp"

#include <algorithm>

#include "planner/model/staging_rules.hpp"

namespace copyplan::trace {
namespace {

// To load libcopyplan-reroute, read the profile and prepare its plans. No probe measures that.
constexpr Seconds library_start{15e-3};

// The link's part of a staged copy is the same in any program. The rest is the CPU's, and so is nearly all of
// a plain copy: where the program's plain copies were slower than the probe's, that rest will be too.
Seconds staged_in_program(const Prices& prices, const PlanRequest& copy, Seconds staged, Seconds measured) {
  const Seconds on_link = std::min(prices.at_best(as_one_block(copy)).value_or(staged), staged);
  const double pace = std::max(measured / prices.plain(copy).value_or(measured), 1.0);
  return on_link + (staged - on_link) * pace;
}

}  // namespace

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

double share_after_setup(const RunGain& gain, std::size_t processes) {
  if (gain.saved <= Seconds{}) return 0;
  // Copies stay plain until what they could have saved has reached the price of a ring.
  const Seconds forgone = std::max(gain.warmup - gain.best_call, Seconds{});
  const Seconds setup = (library_start + gain.warmup + forgone) * static_cast<double>(processes);
  return std::max(1 - setup / gain.saved, 0.0);
}

}  // namespace copyplan::trace
