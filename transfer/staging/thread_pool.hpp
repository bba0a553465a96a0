#pragma once

#include <atomic>
#include <cstdint>
#include <deque>
#include <memory>
#include <thread>

#include "transfer/host/topology.hpp"
#include "transfer/staging/backoff.hpp"

namespace copyplan {

// Threads that sleep until they are asked to help with a job. One job runs at a time, and nothing here ever
// waits for a helper: on a busy host any of them may be away for a time slice.
//
// The CPUs are dealt out among them, so that no two share one, and the helper that has the caller's CPU is
// left asleep. Left to itself, a virtual machine's scheduler takes idle CPUs for busy ones, and stacks the
// helpers on the thread that woke them.
// NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding): it keeps apart what different threads write.
class ThreadPool {
 public:
  class Helper;

  // Helpers may come late, even after its end, or not at all. So whoever starts a job must be able to finish
  // it alone, and they share its ownership.
  class Job {
   public:
    virtual ~Job() = default;
    virtual void help(Helper& helper) noexcept = 0;
  };

  // NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding): the caller's member has its own cache line.
  class alignas(64) Helper {
   public:
    // False once it has been given another job, or has been sent away.
    bool still_wanted() const { return mail_.load(std::memory_order_relaxed) == nullptr; }
    // Around work that the caller may have to wait for.
    void hold() { holds_.store(true, std::memory_order_relaxed); }
    void release();

   private:
    friend class ThreadPool;
    std::atomic<std::shared_ptr<Job>*> mail_{nullptr};  // Owned by whoever takes it out.
    std::atomic<bool> holds_{false};
    std::atomic<bool> moved_{false};
    std::atomic<pid_t> id_{0};
    CpuList cpus_;
    std::thread thread_;
    alignas(64) int taken_cpu_ = -1;  // From the process's budget. Only the caller uses it.
  };

  // If it is set, the helpers of every pool add their CPU time to it, in nanoseconds, before they sleep.
  static inline std::atomic<std::atomic<std::uint64_t>*> cpu_counter{nullptr};

  // For jobs of up to `threads` threads, the caller's included. It starts as many as the system allows.
  // Copies that the caller can take over need `revocable`, which takes a thread tens of milliseconds once.
  ThreadPool(int threads, CpuList cpus, bool revocable = true);
  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;
  ~ThreadPool();

  // The system let it start too few to help anyone.
  bool was_refused() const { return refused_; }

  void start(std::shared_ptr<Job> job, int helpers, bool stay_awake);
  // For a job that ends by itself, and that the caller does not attend to.
  void post(std::shared_ptr<Job> job, int helpers);
  // Whether a job that started now would be part of a burst.
  bool burst_goes_on() const;
  int threads() const { return static_cast<int>(helpers_.size()); }
  // Whether the last job came soon after the one before.
  bool in_burst() const { return in_burst_; }
  // Now and then during a job: follows its share of the process's threads, and wakes whom others have not.
  void rebalance();
  // Moves the helpers that hold work to the caller's CPU, which the caller should then yield.
  void pull_holders();
  void end();

 private:
  using Mask = std::uint32_t;  // A bit for each helper.

  void serve(Helper& helper, Mask own);
  void wake_some(int count);
  bool take_cpu_for(Helper& helper) const;
  void send_away(std::size_t index);

  CpuList cpus_;
  std::deque<Helper> helpers_;
  std::jthread revocation_;
  bool refused_ = false;

  // Only the caller uses these.
  std::shared_ptr<Job> job_;
  int wanted_ = 0;
  bool in_burst_ = false;
  Mask members_ = 0;
  SteadyClock::time_point last_start_;
  SteadyClock::time_point last_end_;
  SteadyClock::duration burst_gap_{};

  alignas(64) std::atomic<std::uint32_t> calls_{0};  // The futex that idle helpers sleep on.
  std::atomic<Mask> asleep_{0};
  std::atomic<Mask> to_wake_{0};
  alignas(64) std::atomic<SteadyClock::duration> awake_for_{};
  std::atomic<bool> stopping_{false};
};

}  // namespace copyplan
