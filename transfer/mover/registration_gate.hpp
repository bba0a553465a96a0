#pragma once

#include <atomic>
#include <mutex>
#include <shared_mutex>
#include <span>

#include "transfer/host/pages.hpp"

namespace copyplan {

// Keeps other copies off memory that one copy has registered for its own length. They would take it for
// pinned, and lose the registration midway. There is one for the process, as registration is the process's.
class RegistrationGate {
 public:
  using Pass = std::shared_lock<std::shared_mutex>;

  static RegistrationGate& instance() {
    static auto* const gate = new RegistrationGate;  // Never destroyed, so that copies at exit still work.
    return *gate;
  }

  // For the length of a copy. The pass is empty if the memory shares a page with what is being registered.
  Pass try_enter(std::span<const std::byte> memory) {
    const auto begin = reinterpret_cast<std::uintptr_t>(memory.data());
    Pass pass{copies_};
    return begin >= closed_end_ || begin + memory.size() <= closed_begin_ ? std::move(pass) : Pass{};
  }

  Pass enter(std::span<const std::byte> memory) {
    for (;;) {
      if (Pass pass = try_enter(memory)) return pass;
      const std::lock_guard wait{closure_};
    }
  }

  // Closes the gate to some memory, unless a copy is under way.
  class Closure {
   public:
    Closure(RegistrationGate& gate, std::span<const std::byte> memory)
        : gate_{gate}, held_{gate.closure_, std::try_to_lock} {
      if (!held_) return;
      const std::unique_lock alone{gate.copies_, std::try_to_lock};
      if (!alone) {
        held_.unlock();
        return;
      }
      const auto begin = reinterpret_cast<std::uintptr_t>(memory.data());
      gate.closed_begin_ = begin - begin % page_bytes();
      gate.closed_end_ = round_up(begin + memory.size(), page_bytes());
    }
    Closure(const Closure&) = delete;
    Closure& operator=(const Closure&) = delete;
    ~Closure() {
      if (held_) gate_.closed_end_ = 0;
    }

    explicit operator bool() const { return held_.owns_lock(); }

   private:
    RegistrationGate& gate_;
    std::unique_lock<std::mutex> held_;
  };

 private:
  std::shared_mutex copies_;
  std::mutex closure_;
  std::atomic<std::uintptr_t> closed_begin_{0};
  std::atomic<std::uintptr_t> closed_end_{0};
};

}  // namespace copyplan
