#pragma once

#include <chrono>
#include <thread>

namespace copyplan {

using SteadyClock = std::chrono::steady_clock;

inline void relax_cpu() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("yield");
#endif
}

// For waits that should last microseconds. It spins first, because a thread that yields on a busy host is
// gone for a time slice. Then it yields in case what it waits for needs this core, and at last it sleeps.
class Backoff {
 public:
  explicit Backoff(SteadyClock::duration spin) : spin_{spin} {}

  void pause(SteadyClock::time_point now = SteadyClock::now()) {
    using namespace std::chrono_literals;
    if (since_ == not_waiting) since_ = now;
    if (now - since_ <= spin_) {
      relax_cpu();
    } else if (now - since_ < spin_ + 2ms) {
      std::this_thread::yield();
    } else {
      std::this_thread::sleep_for(50us);
    }
  }
  bool spin_is_over() const { return since_ != not_waiting && SteadyClock::now() - since_ > spin_; }
  void reset() { since_ = not_waiting; }

 private:
  static constexpr SteadyClock::time_point not_waiting{};

  SteadyClock::duration spin_;
  SteadyClock::time_point since_ = not_waiting;
};

}  // namespace copyplan
