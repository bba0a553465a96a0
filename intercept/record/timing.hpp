#pragma once

#include "intercept/record/job.hpp"
#include "trace/host_time.hpp"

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

// Updates the estimate of what such a copy takes in this process.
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

// What this process has queued and not yet waited for, as far as its calls show. It asks no driver, so that a
// launch costs a few instructions. An OpenCL queue is a stream here.

using Stream = const void*;
inline constexpr Stream every_stream = nullptr;

void note_queued(Stream stream);
void note_kernel(Stream stream);
void note_drained(Stream stream);
bool may_be_busy(Stream stream = every_stream);

// Whether a large copy there takes turns with the process's kernels: they all run in this stream, and copies
// have come between them before.
bool takes_turns_with_kernels(Stream stream);
void note_turn(const CallRecord& copy);
// The host has waited for that copy after all.
void note_waited_for(const CallRecord& copy);
// The part of the wait that copies do not explain is attributed to kernels, which the copies since the last
// wait could have run beside.
void credit_turns(Nanoseconds waited);

// Prices the uploads that block the host. A launch has an empty entry, and is timed only if that matters.
void note_for_run_ahead(trace::RunAhead::Call call, const CallRecord& entry = {});

}  // namespace copyplan::intercept::record
