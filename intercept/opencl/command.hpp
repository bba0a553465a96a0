#pragma once

#include <span>

#include "intercept/opencl/loader.hpp"
#include "intercept/preload/hook.hpp"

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

}  // namespace copyplan::intercept::opencl
