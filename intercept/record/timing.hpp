#pragma once

#include "intercept/record/job.hpp"

// Tells a copy's own time from its wait for earlier work.
namespace copyplan::intercept::record {

// From this size on, a copy takes so long that it is worth a question to the driver or the kernel.
inline constexpr std::size_t large_copy = std::size_t{256} << 10;

// What has been seen of one copy.
struct Timing {
  CallRecord entry;                 // As the tables have it.
  Nanoseconds waited_first = 0;     // Before the copy began.
  Nanoseconds on_host = 0;          // From then on, in the call and in a wait that directly followed it.
  Nanoseconds on_device = 0;        // Between two events; 0 until they have been read.
  bool may_have_waited = false;     // `on_host` may hold earlier work.
  bool host_is_unreliable = false;  // We hashed while the device copied, or other threads copied too.
  bool was_held_up = false;         // A small copy, beside a large one of another thread.

  // The entry that follows from the rest.
  CallRecord estimated() const;
  // Brings the tables up to date.
  void revise();
};

// What such a copy has lately taken in this process.
Nanoseconds usual_time(Operation operation, HostMemory memory, bool into_untouched, std::int64_t bytes);
void learn_from(const CallRecord& entry);

// Threads that copy at the same time share the link and the clock. Each gets its part of the time, so that
// the parts add up to no more than has passed.
class TimeShare {
 public:
  void begin();
  double end() const;  // 1 for a thread that was alone.

  // Whether any thread has been in a large copy since then. It takes no lock.
  static bool was_used_since(Nanoseconds time);

 private:
  Nanoseconds began_ = 0;
  Nanoseconds shared_at_first_ = 0;
};

}  // namespace copyplan::intercept::record
