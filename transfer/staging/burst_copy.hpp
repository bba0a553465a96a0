#pragma once

#include <array>
#include <atomic>
#include <memory>

#include "planner/model/staging_rules.hpp"
#include "transfer/staging/routines.hpp"
#include "transfer/staging/thread_pool.hpp"

namespace copyplan {

// Shares out the small copies of a burst, for which starting a job would take as long as the copy. This one
// job lasts for the whole burst. Each helper spins on a cache line of its own, where the caller offers it a
// share of each copy. The caller copies any share that is not taken at once.
class BurstCopy final : public ThreadPool::Job, public std::enable_shared_from_this<BurstCopy> {
 public:
  void help(ThreadPool::Helper& helper) noexcept override;

  // The rest is for the caller.

  enum class Help { here, coming, absent };
  // Calls for more helpers if there are fewer than `wanted`.
  Help rally(ThreadPool& pool, int wanted);
  bool has_helpers() const { return occupied_.load(std::memory_order_relaxed) != 0; }
  // On return no helper touches either side, and a device may read the target.
  void copy(ThreadPool& pool, std::byte* to, const std::byte* from, Bytes size, const Choice& choice);

 private:
  struct Share {
    std::byte* to = nullptr;
    const std::byte* from = nullptr;
    Bytes size = 0;
    CopyFunction function = nullptr;

    void copy() const { function(to, from, size); }
  };
  enum class State { idle, offered, taken };
  struct alignas(64) Lane {
    std::atomic<State> state{State::idle};
    Share share;
  };

  static void serve(Lane& lane, ThreadPool::Helper& helper);
  static void await(Lane& lane, ThreadPool& pool, SteadyClock::time_point offer_ends);

  std::array<Lane, most_staging_threads> lanes_;
  alignas(64) std::atomic<std::uint32_t> occupied_{0};  // A bit for each lane that has a helper.

  // Only the caller uses these.
  alignas(64) SteadyClock::time_point next_rally_;
  SteadyClock::duration rally_pause_{};
};

}  // namespace copyplan
