#pragma once

#include <sched.h>

#include <array>
#include <atomic>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <thread>

#include "planner/model/device.hpp"
#include "transfer/staging/backoff.hpp"

namespace copyplan {

// The CPUs and the pinned memory that all of a process's movers share.
class ProcessBudget {
 public:
  static ProcessBudget& instance() {
    static auto* const budget = new ProcessBudget;  // Never destroyed, so that copies at exit still work.
    return *budget;
  }

  // Counts `bytes` against a device for as long as the result lives. Null if that would pass `limit`.
  std::shared_ptr<void> reserve_pinned(const Device& device, Bytes bytes, Bytes limit) {
    std::unique_lock lock{mutex_};
    Bytes& pinned = pinned_[device.id];
    if (pinned + bytes > limit) return nullptr;
    pinned += bytes;
    most_pinned_ = std::max(most_pinned_.load(), pinned);
    lock.unlock();
    return {&pinned, [this, bytes](Bytes* total) {
              const std::lock_guard releasing{mutex_};
              *total -= bytes;
            }};
  }

  // The most that was ever counted against one device.
  Bytes most_pinned() const { return most_pinned_; }

  // How many threads the process's affinity and quota let run at once.
  void set_threads(int threads) { threads_ = threads; }

  // The copies that want helpers have equal shares, their callers included.
  void begin_copy(SteadyClock::time_point now) {
    ++copies_;
    const std::thread::id before = last_caller_.exchange(std::this_thread::get_id());
    if (before != std::thread::id{} && before != std::this_thread::get_id()) callers_changed_ = now;
  }
  void end_copy() { --copies_; }
  int threads_per_copy() const { return threads_ / std::max(copies_.load(), 1); }

  // Whether copies have lately come from more than one of the program's threads.
  bool has_several_callers(SteadyClock::time_point now) const {
    return now < callers_changed_.load() + std::chrono::milliseconds{50};
  }

  // Keeps the helpers of two copies off each other's CPUs.
  bool take_cpu(int cpu) {
    return !taken_[cpu].load(std::memory_order_relaxed) && !taken_[cpu].exchange(true);
  }
  void return_cpu(int cpu) { taken_[cpu].store(false, std::memory_order_release); }

 private:
  std::mutex mutex_;
  std::map<std::string, Bytes> pinned_;
  std::atomic<Bytes> most_pinned_{0};
  std::atomic<int> threads_{1};
  std::atomic<int> copies_{0};
  std::atomic<std::thread::id> last_caller_{};
  std::atomic<SteadyClock::time_point> callers_changed_{};
  std::array<std::atomic<bool>, CPU_SETSIZE> taken_{};
};

}  // namespace copyplan
