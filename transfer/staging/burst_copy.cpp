#include "transfer/staging/burst_copy.hpp"

#include <bit>

#include "transfer/host/pages.hpp"

namespace copyplan {
namespace {

using namespace std::chrono_literals;

// A helper that runs takes its share well within this time.
constexpr SteadyClock::duration offer_lasts = 3us;
// One that holds a share for this long has lost its core, or waits for a page.
constexpr SteadyClock::duration longest_share = 100us;

}  // namespace

void BurstCopy::help(ThreadPool::Helper& helper) noexcept {
  for (std::size_t index = 0; index < lanes_.size(); ++index) {
    const std::uint32_t bit = 1U << index;
    if ((occupied_.fetch_or(bit) & bit) != 0) continue;
    serve(lanes_[index], helper);
    occupied_ &= ~bit;
    return;
  }
}

void BurstCopy::serve(Lane& lane, ThreadPool::Helper& helper) {
  for (auto until = SteadyClock::now() + longest_idle_spin; helper.still_wanted();) {
    if (lane.state.load(std::memory_order_relaxed) != State::offered) {
      if (SteadyClock::now() > until) return;
      relax_cpu();
      continue;
    }
    helper.hold();
    if (State offered = State::offered; lane.state.compare_exchange_strong(offered, State::taken)) {
      lane.share.copy();
      drain_streaming_stores();
      lane.state.store(State::idle, std::memory_order_release);
    }
    helper.release();
    until = SteadyClock::now() + longest_idle_spin;
  }
}

BurstCopy::Help BurstCopy::rally(ThreadPool& pool, int wanted) {
  const int present = std::popcount(occupied_.load(std::memory_order_relaxed));
  if (present >= std::min(wanted, pool.threads() - 1)) {
    rally_pause_ = {};
  } else if (const auto now = SteadyClock::now(); now >= next_rally_) {
    // Waking costs the caller, so it is tried less and less often where the helpers get no cores.
    const bool was_in_vain = now - next_rally_ < 10ms;
    rally_pause_ = std::clamp<SteadyClock::duration>(was_in_vain ? 2 * rally_pause_ : 0us, 200us, 20ms);
    next_rally_ = now + rally_pause_;
    pool.post(shared_from_this(), wanted);
  }
  return present > 0 ? Help::here : rally_pause_ < 1ms ? Help::coming : Help::absent;
}

void BurstCopy::await(Lane& lane, ThreadPool& pool, SteadyClock::time_point offer_ends) {
  for (Backoff backoff{longest_share};;) {
    State state = lane.state.load(std::memory_order_acquire);
    if (state == State::idle) return;
    const auto now = SteadyClock::now();
    if (state == State::offered && now > offer_ends && lane.state.compare_exchange_strong(state, State::idle))
      return lane.share.copy();
    if (backoff.spin_is_over()) pool.pull_holders();
    backoff.pause(now);
  }
}

void BurstCopy::copy(ThreadPool& pool, std::byte* to, const std::byte* from, Bytes size,
                     const Choice& choice) {
  std::uint32_t used = occupied_.load(std::memory_order_relaxed);
  while (std::popcount(used) >= std::max(choice.threads, 1)) used ^= std::bit_floor(used);
  const Bytes each = round_up(divide_up(size, std::popcount(used) + 1), 256);
  const CopyFunction function = function_of(choice.routine);

  Bytes given = 0;
  for (std::uint32_t left = used; left != 0 && given < size; left &= left - 1) {
    Lane& lane = lanes_[std::countr_zero(left)];
    lane.share = {to + given, from + given, std::min(each, size - given), function};
    given += lane.share.size;
    lane.state.store(State::offered, std::memory_order_release);
  }
  const auto offer_ends = SteadyClock::now() + offer_lasts;
  function(to + given, from + given, size - given);
  // All at once, or the cache misses would come one after the other.
  for (std::uint32_t left = used; left != 0; left &= left - 1)
    __builtin_prefetch(&lanes_[std::countr_zero(left)]);
  for (; used != 0; used &= used - 1) await(lanes_[std::countr_zero(used)], pool, offer_ends);
  drain_streaming_stores();
}

}  // namespace copyplan
