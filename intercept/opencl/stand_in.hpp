#pragma once

#include "intercept/opencl/call.hpp"
#include "intercept/opencl/event_times.hpp"
#include "intercept/opencl/movers.hpp"

namespace copyplan::intercept::opencl {

// Carries out one call as three parts:
//
//   opening  The program's call for the first element alone. The driver checks the arguments, and starts it
//            just when it would have started the whole copy.
//   body     The mover's copy of everything.
//   closing  The same as the opening. Its event goes to the program, so that is the driver's own, with the
//            right queue, command type and callbacks.
//
// Other threads are kept out of an in-order queue from the first part that changes or depends on the buffer.
class StandIn {
 public:
  // Throws.
  StandIn(const Call& call, QueueTurn& turn, ContextMover& owner, EventTimes& times);

  // Counts the call, and makes it as it is if all else fails.
  cl_int run() noexcept;

 private:
  bool clear_for_upload();
  bool waits_for_events() const;
  cl_int state_soon(cl_event opening) const;
  cl_int fail_as(cl_event opening, cl_int status) const;
  cl_int move();
  cl_int make_followed_by(cl_command_queue queue) const;
  cl_int close();
  cl_int leave(Reason reason) const;

  Direction direction() const { return call_.upload ? Direction::h2d : Direction::d2h; }

  const Call& call_;
  QueueTurn& turn_;
  ContextMover& owner_;
  EventTimes& times_;
  bool in_order_;
  bool profiled_;
  SharedEvent opening_;
};

}  // namespace copyplan::intercept::opencl
