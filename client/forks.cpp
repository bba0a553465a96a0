#include "client/source.hpp"

#include <pthread.h>

#include <chrono>

#include "base/error.hpp"
#include "base/retry.hpp"

namespace copyplan::client {
namespace {

using namespace std::chrono_literals;

// Reading a profile takes milliseconds.
constexpr auto longest_wait_for_sqlite = 500ms;

constinit std::mutex shared_state;
constinit std::mutex sqlite_state;
constinit std::atomic<bool> sqlite_lost{false};
constinit thread_local bool fork_holds_sqlite = false;

bool wait_for_sqlite() {
  return succeeds_within(longest_wait_for_sqlite, 200us, [] { return sqlite_state.try_lock(); });
}

void before_fork() {
  fork_holds_sqlite = !sqlite_lost && wait_for_sqlite();
  shared_state.lock();
}

void after_fork() {
  shared_state.unlock();
  if (fork_holds_sqlite) sqlite_state.unlock();
}

// It starts no thread: most children are about to exec, and some must stay single-threaded.
void after_fork_in_child() {
  ++fork_depth;
  sqlite_lost = !fork_holds_sqlite;
  after_fork();
}

[[gnu::constructor]] void watch_forks() { pthread_atfork(before_fork, after_fork, after_fork_in_child); }

}  // namespace

constinit std::atomic<std::uint32_t> fork_depth{1};

std::mutex& state_mutex() { return shared_state; }

std::unique_lock<std::mutex> enter_sqlite() {
  if (sqlite_lost) {
    throw Exception{Failure::failed,
                    "this process was forked during a very slow read of a database, so it cannot read one"};
  }
  return std::unique_lock{sqlite_state};
}

}  // namespace copyplan::client
