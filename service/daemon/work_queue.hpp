#pragma once

#include <malloc.h>
#include <sys/types.h>

#include <condition_variable>
#include <functional>
#include <mutex>
#include <thread>

#include "ipc/server.hpp"

namespace copyplan {

// A thread for work that would hold up the event loop.
class WorkQueue {
 public:
  WorkQueue() : thread_{[this](const std::stop_token& stop) { run(stop); }} {}

  // The job must not throw.
  void add(uid_t user, std::function<void()> job) {
    const std::scoped_lock lock{mutex_};
    queue_.push(user, std::move(job));
    wakeup_.notify_one();
  }

  // Finishes the job in hand, and drops the rest.
  void stop() { thread_ = {}; }

 private:
  void run(const std::stop_token& stop) {
    std::unique_lock lock{mutex_};
    const auto has_work = [&] { return !queue_.empty(); };
    while (wakeup_.wait(lock, stop, has_work) && !stop.stop_requested()) {
      auto job = queue_.pop();
      lock.unlock();
      job();
      job = nullptr;
      lock.lock();
      if (wakeup_.wait_for(lock, stop, std::chrono::milliseconds{200}, has_work)) continue;
      lock.unlock();
      malloc_trim(0);  // These jobs are the ones that take megabytes for a moment.
      lock.lock();
    }
  }

  std::mutex mutex_;
  std::condition_variable_any wakeup_;
  FairQueue queue_;
  std::jthread thread_;
};

}  // namespace copyplan
