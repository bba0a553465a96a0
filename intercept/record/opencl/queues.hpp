#pragma once

#include "intercept/opencl/declarations.hpp"
#include "intercept/record/calls.hpp"

// Commands and waits. Each makes the program's own call, records it if it succeeds, and returns its status.
namespace copyplan::intercept::opencl {

struct Command {
  cl_command_queue queue;
  cl_uint waits;
  const cl_event* list;
  cl_event* event;
};

// Enqueues the command, with that place for its event. It views a lambda, which must outlive it.
class Enqueue {
 public:
  template <class Lambda>
  Enqueue(const Lambda& lambda)  // NOLINT(google-explicit-constructor)
      : lambda_{&lambda}, call_{[](const void* given, cl_event* event) -> cl_int {
          return (*static_cast<const Lambda*>(given))(event);
        }} {}

  cl_int operator()(cl_event* event) const { return call_(lambda_, event); }

 private:
  const void* lambda_;
  cl_int (*call_)(const void*, cl_event*);
};

// `copy` has what its arguments say, and `blocks`.
cl_int record_copy(record::Copy copy, const Command& command, Enqueue enqueue);
cl_int record_kernel(const Command& command, Enqueue enqueue);
// Other work that a later copy may have to wait for.
cl_int record_queued(const Command& command, Enqueue enqueue);
// A blocking map that moves nothing is a wait, or else the pinning of `memory`.
cl_int record_idle_map(cl_mem memory, bool blocks, const Command& command, Enqueue enqueue);

cl_int finish(decltype(&clFinish) real, cl_command_queue queue);
cl_int wait_for_events(decltype(&clWaitForEvents) real, cl_uint count, const cl_event* list);
cl_int release_queue(decltype(&clReleaseCommandQueue) real, cl_command_queue queue);
cl_event create_user_event(decltype(&clCreateUserEvent) real, cl_context context, cl_int* status);

}  // namespace copyplan::intercept::opencl
