#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <string>

#include "planner/model/device.hpp"
#include "transfer/host/topology.hpp"

namespace copyplan {

// The threads and the pinned memory that all of a process's movers share.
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
    lock.unlock();
    return {&pinned, [this, bytes](Bytes* total) {
              const std::lock_guard releasing{mutex_};
              *total -= bytes;
            }};
  }

  // Up to `wanted` helpers, so that all copies together use no more threads than the process has CPUs.
  int take_helpers(int wanted) {
    const std::lock_guard lock{mutex_};
    const int granted = std::clamp(wanted, 0, free_helpers_);
    free_helpers_ -= granted;
    return granted;
  }
  void return_helpers(int count) {
    const std::lock_guard lock{mutex_};
    free_helpers_ += count;
  }

 private:
  std::mutex mutex_;
  std::map<std::string, Bytes> pinned_;
  int free_helpers_ = Topology{}.threads_near(-1) - 1;
};

}  // namespace copyplan
