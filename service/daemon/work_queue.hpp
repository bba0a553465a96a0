#pragma once

#include <sys/types.h>

#include <condition_variable>
#include <functional>
#include <mutex>
#include <thread>

#include "ipc/fair_queue.hpp"

namespace copyplan {

// A thread for work that would hold up the event loop.
class WorkQueue {
 public:
  WorkQueue();

  // The job must not throw.
  void add(uid_t user, std::function<void()> job);

  // Finishes the job in hand, and drops the rest.
  void stop() { thread_ = {}; }

 private:
  void run(const std::stop_token& stop);

  std::mutex mutex_;
  std::condition_variable_any wakeup_;
  FairQueue queue_;
  std::jthread thread_;
};

}  // namespace copyplan
