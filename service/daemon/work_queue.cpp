#include "service/daemon/work_queue.hpp"

#include <malloc.h>

namespace copyplan {

WorkQueue::WorkQueue() : thread_{[this](const std::stop_token& stop) { run(stop); }} {}

void WorkQueue::add(uid_t user, std::function<void()> job) {
  const std::scoped_lock lock{mutex_};
  queue_.push(user, std::move(job));
  wakeup_.notify_one();
}

void WorkQueue::run(const std::stop_token& stop) {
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

}  // namespace copyplan
