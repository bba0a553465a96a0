#pragma once

#include <span>

#include "intercept/opencl/loader.hpp"
#include "intercept/preload/hook.hpp"

// The way of an OpenCL copy from its hook: it is decoded, and then made or rerouted.
namespace copyplan::intercept::opencl {

// A call that enqueues. Its first argument is the queue, and three others lie side by side: the length of the
// wait list, that list, and the place for the event.
struct Command {
  Call& call;
  std::size_t waits_at;
  bool returns_pointer = false;

  cl_command_queue queue() const { return static_cast<cl_command_queue>(call.stream); }
  cl_uint waits() const { return from_word<cl_uint>(call.arguments[waits_at]); }
  const cl_event* list() const { return from_word<const cl_event*>(call.arguments[waits_at + 1]); }
  cl_event* event() const { return from_word<cl_event*>(call.arguments[waits_at + 2]); }
  void set_event(cl_event* place) const { call.arguments[waits_at + 2] = to_word(place); }

  bool succeeded() const { return returns_pointer ? call.result != 0 : call.status() == CL_SUCCESS; }
  bool make() const { return call.make(), succeeded(); }
};

// Turns the arguments of OpenCL's reads and writes into a Copy. Whatever is odd about them is left for the
// driver to judge, so that the error is its own.

// Where a box lies in a buffer or in host memory. As in the API, a pitch of zero means no gaps.
Place place_of(Word base, const std::size_t* origin, std::size_t row_pitch, std::size_t slice_pitch,
               Extent extent);

// `given` has the direction, the shape, the extent, the two places and the object.
Copy decode(Copy given, const Command& command, bool blocking);

// A read or a write: makes it or reroutes it, and records it. `shrink` turns the call's arguments into those
// of the same call for its first byte or pixel alone.
void carry_out(const Copy& given, const Command& command, FunctionRef<void(Arguments&)> shrink);

// Any other command that moves bytes. It is only recorded.
void record_only(Copy given, const Command& command, bool blocking);

// The event that a program gets for a rerouted copy is that of its last command. This turns the driver's
// profiling `time` for that event into the time of the whole copy.
cl_ulong corrected_time(cl_event event, cl_profiling_info name, cl_ulong time);

}  // namespace copyplan::intercept::opencl
