#pragma once

#include "base/function_ref.hpp"
#include "intercept/record/host_work.hpp"
#include "intercept/record/timing.hpp"

// A program's calls, whichever API they are in.
namespace copyplan::intercept::record {

inline bool is_large(const Copy& copy) {
  return copy.bytes() >= large_copy && copy.operation != Operation::device_copy;
}

// Holds a copy whose events have yet to be read. Any thread may read them.
struct TimingSlot {
  // One of these two, or the serial number of the copy.
  static constexpr std::uint64_t unused = 0;
  static constexpr std::uint64_t claimed = 1;

  std::atomic<std::uint64_t> state{unused};
  Timing timing;

  bool take(std::uint64_t from) { return state.compare_exchange_strong(from, claimed); }
};

// Made before the driver's call, since it looks at the stack and at the pages.
class CopyCall {
 public:
  CopyCall(const Copy& copy, std::uint8_t device);

  bool may_wait = false;  // The stream may hold earlier work.
  bool is_reroutable;

  // Waits for the work before the copy, and says whether that has ended. Only where the driver's call would
  // wait for it too.
  bool wait_first(FunctionRef<bool()> wait);

  auto make(auto call) {
    start();
    const auto result = call();
    stop();
    return result;
  }

  // Only if the call succeeded.
  const Timing& enter();
  // Leaves this thread's last copy in a slot that it has taken.
  static void await(TimingSlot& slot, const Timing& timing);

 private:
  void start();
  void stop();

  InDriver in_driver_;
  const Copy& copy_;
  Timing timing_;
  Nanoseconds started_ = 0;
  bool has_waited_ = false;
  TimeShare share_;
};

// A call that only waits. One that directly follows a copy in its stream, as PyTorch's do, is the second half
// of a blocking copy.
class WaitCall {
 public:
  // Null if it waits for less than a whole stream.
  explicit WaitCall(const Stream* stream);

  // Waits for the work before this thread's last copy.
  void wait_first(auto wait) {
    wait();
    copy_started_ = now();
  }

  // True if it was the end of a copy.
  bool end_copy();
  void enter(std::uint8_t device) const;

 private:
  InDriver in_driver_;
  const Stream* stream_;
  Nanoseconds start_;
  Nanoseconds copy_started_ = 0;
  Nanoseconds end_ = 0;
};

void record_launch(Stream stream);

// Pinning and its release, and the upload that comes with a new OpenCL buffer. `entry` has its kind, bytes,
// start and end. Returns what was entered.
CallRecord record_timed(CallRecord entry);

}  // namespace copyplan::intercept::record
