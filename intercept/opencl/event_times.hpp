#pragma once

#include <array>
#include <deque>
#include <map>
#include <memory>
#include <mutex>

#include "transfer/opencl/loader.hpp"

namespace copyplan::intercept::opencl {

using SharedEvent = std::shared_ptr<std::remove_pointer_t<cl_event>>;

// The event that a program gets is that of a copy's last command. This knows when the first was queued,
// submitted and started. It calls no driver under its lock, since event callbacks ask for times too.
class EventTimes {
 public:
  // Both have ended.
  void add(cl_event first, cl_event last);
  // `time` is the driver's answer for `event`.
  cl_ulong corrected(cl_event event, cl_profiling_info name, cl_ulong time);

 private:
  using Times = std::array<cl_ulong, 3>;  // Queued, submitted, started.

  // The event is not held, so its address may go to another. Its own times tell the two apart.
  struct Ended {
    Times first;
    Times last;
  };

  std::mutex mutex_;
  std::map<cl_event, Ended> ended_;
  std::deque<cl_event> oldest_first_;
};

// CL_COMPLETE, or negative, once it has ended.
cl_int state_of(cl_event event);

}  // namespace copyplan::intercept::opencl
