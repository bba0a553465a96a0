#include "transfer/staging/thread_pool.hpp"

#include <linux/futex.h>
#include <pthread.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <climits>
#include <csignal>
#include <system_error>
#include <utility>

#include "transfer/staging/backoff.hpp"
#include "transfer/staging/process_budget.hpp"

namespace copyplan {
namespace {

// std::atomic::notify cannot choose whom it wakes.
void futex(std::atomic<std::uint32_t>& word, int operation, std::uint32_t value, std::uint32_t mask) {
  syscall(SYS_futex, &word, operation, value, nullptr, nullptr, mask);
}

// Signals are for the application's threads, except those that a bad pointer raises.
void block_outside_signals() {
  sigset_t signals;
  sigfillset(&signals);
  sigdelset(&signals, SIGSEGV);
  sigdelset(&signals, SIGBUS);
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
}

}  // namespace

ThreadPool::ThreadPool(int threads, CpuList cpus)
    : cpus_{std::move(cpus)}, shares_{threads > 1 ? std::min<std::size_t>(threads, 32) : 0} {
  threads_.reserve(shares_);
  try {
    for (std::size_t share = 0; share < shares_; ++share) {
      threads_.emplace_back([this, share] {
        block_outside_signals();
        pthread_setname_np(pthread_self(), "copyplan-stage");
        CpuList own;
        for (std::size_t i = share; i < cpus_.size(); i += shares_) own.push_back(cpus_[i]);
        run_this_thread_on(own.empty() ? cpus_ : own);
        serve(Mask{1} << share);
      });
    }
  } catch (const std::system_error&) {
    // Fewer helpers are slower, but every job still ends.
  }
}

ThreadPool::~ThreadPool() {
  dismissed_ = true;
  ++calls_;
  futex(calls_, FUTEX_WAKE_BITSET_PRIVATE, INT_MAX, FUTEX_BITSET_MATCH_ANY);
  for (std::thread& thread : threads_) thread.join();
}

void ThreadPool::start(Job& job, int helpers) {
  helpers = taken_ = ProcessBudget::instance().take_helpers(std::min(helpers, static_cast<int>(shares_) - 1));
  if (helpers <= 0) return;
  // Counting on from the caller's CPU also keeps the crews of different processes apart.
  const std::size_t callers = std::lower_bound(cpus_.begin(), cpus_.end(), sched_getcpu()) - cpus_.begin();
  Mask wanted = 0;
  for (int i = 1; i <= helpers; ++i) wanted |= Mask{1} << (callers + i) % shares_;

  job_ = &job;
  to_wake_ = wanted;
  seats_ = helpers;
  ++calls_;
  // Each wake-up costs the waker microseconds, so the caller wakes a few and leaves the rest to them.
  wake_some(3);
}

void ThreadPool::wake_some(int count) {
  Mask waiting = to_wake_;
  Mask left = 0;
  do {
    left = waiting;
    for (int i = 0; i < count; ++i) left &= left - 1;
  } while (!to_wake_.compare_exchange_weak(waiting, left));
  if (waiting != left) futex(calls_, FUTEX_WAKE_BITSET_PRIVATE, INT_MAX, waiting ^ left);
}

void ThreadPool::join() {
  seats_ = 0;
  for (Backoff backoff; inside_ > 0;) backoff.pause();
  ProcessBudget::instance().return_helpers(std::exchange(taken_, 0));
}

bool ThreadPool::take_seat() {
  int seats = seats_;
  while (seats > 0 && !seats_.compare_exchange_weak(seats, seats - 1)) {
  }
  return seats > 0;
}

void ThreadPool::serve(Mask own) {
  for (;;) {
    const std::uint32_t seen = calls_;
    if (dismissed_) return;
    ++inside_;
    if (take_seat()) {
      wake_some(4);
      job_->help();
    }
    --inside_;
    futex(calls_, FUTEX_WAIT_BITSET_PRIVATE, seen, own);
  }
}

}  // namespace copyplan
