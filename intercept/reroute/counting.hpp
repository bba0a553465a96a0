#pragma once

#include "intercept/reroute/interface.hpp"
#include "transfer/mover/mover.hpp"

// What goes into the job's counters. Where there are none, none of this reads a clock.
namespace copyplan::intercept {

inline std::uint64_t nanoseconds(Seconds time) {
  return static_cast<std::uint64_t>(std::max(time.count(), 0.0) * 1e9);
}

// Notes that the calling thread had so many bytes sped up between these times.
void count_activity(SteadyClock::time_point start, SteadyClock::time_point end, Bytes bytes);

// Follows one of the program's copies through a mover, on the thread that makes it.
class CopyCounter {
 public:
  // What the mover must be given. It is empty if nothing is counted.
  static DeviceMover::Observer observer();

  CopyCounter(const Copy& copy, bool nowait);

  // Leaves the wait out of the copy's time, since the program's own call would have waited too.
  bool take_turn(FunctionRef<bool()> take);

  void count_rerouted() const;
  // The program's own call was made. If the mover timed it, it stands for the rerouted copies of its kind.
  void count_plain() const;

 private:
  CopyGroup& group() const;

  Counters* counters_ = settings().counters;
  const Copy& copy_;
  bool nowait_;
  SteadyClock::time_point start_;
  Seconds waited_{};
};

}  // namespace copyplan::intercept
