#pragma once

#include <atomic>
#include <cstdint>
#include <mutex>

namespace copyplan::client {

// Guards all that clients share between threads. fork() takes it too, so a child never inherits that state
// half changed. It is never held across I/O.
std::mutex& state_mutex();

// Held while in SQLite, whose own mutexes a child would inherit locked. Nothing that has a profile already
// needs it, and it is never held while waiting for another process. fork() waits only briefly, in case a disk
// hangs; if that was too short, this throws in the child.
std::unique_lock<std::mutex> enter_sqlite();

// 1 in the process that loaded the library, and one more in each generation of its children. Unlike getpid(),
// reading it is no system call.
extern std::atomic<std::uint32_t> fork_depth;

inline std::uint32_t this_process() { return fork_depth.load(std::memory_order_relaxed); }

}  // namespace copyplan::client
