#pragma once

#include <atomic>
#include <cstdint>
#include <thread>
#include <vector>

#include "transfer/host/topology.hpp"

namespace copyplan {

// Threads that sleep until they are asked to help with a job. One job runs at a time.
//
// The CPUs are dealt out among them, so that no two share one, and the helper that has the caller's CPU is
// left asleep. Left to itself, a virtual machine's scheduler takes idle CPUs for busy ones, and stacks the
// helpers on the thread that woke them.
class ThreadPool {
 public:
  // Helpers may come late or not at all, so whoever starts a job must be able to finish it alone.
  class Job {
   public:
    virtual void help() noexcept = 0;

   protected:
    ~Job() = default;
  };

  // For jobs of up to `threads` threads, the caller's included. It starts as many as the system allows.
  ThreadPool(int threads, CpuList cpus);
  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;
  ~ThreadPool();

  void start(Job& job, int helpers);
  // Lets no more helpers in, and waits for those that came.
  void join();
  int helping() const { return inside_.load(std::memory_order_relaxed); }

 private:
  using Mask = std::uint32_t;  // A bit for each helper.

  void serve(Mask own);
  bool take_seat();
  void wake_some(int count);

  CpuList cpus_;
  std::size_t shares_;
  std::atomic<std::uint32_t> calls_{0};  // The futex that idle helpers sleep on.
  std::atomic<int> seats_{0};
  std::atomic<Mask> to_wake_{0};
  std::atomic<int> inside_{0};
  std::atomic<bool> dismissed_{false};
  Job* job_ = nullptr;
  int taken_ = 0;  // From the process's budget.
  std::vector<std::thread> threads_;
};

}  // namespace copyplan
