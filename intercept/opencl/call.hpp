#pragma once

#include <array>
#include <cstddef>

#include "intercept/opencl/declarations.hpp"
#include "intercept/opencl/queue_turn.hpp"

// What passes between the OpenCL hooks and libcopyplan-reroute.
namespace copyplan::intercept::opencl {

using Triple = std::array<std::size_t, 3>;

enum class Form { buffer, rectangle, image };

// Where a rectangle lies in a buffer or in host memory. As in the API, a pitch of zero means no gaps.
struct Layout {
  Triple origin{};
  std::size_t row_pitch = 0;
  std::size_t slice_pitch = 0;
};

// A read or a write, as the program gave it.
struct Call {
  Form form;
  bool upload;
  void* function;  // The loader's.
  cl_command_queue queue;
  cl_mem memory;
  cl_bool blocking;
  Layout device;
  Layout host;
  Triple region;
  std::size_t element_bytes;  // A pixel's, or 1.
  void* data;
  cl_uint wait_count;
  const cl_event* wait_list;
  cl_event* event;

  std::size_t bytes() const { return region[0] * region[1] * region[2] * element_bytes; }

  // A read differs from its write only in a const.
  cl_int make() const {
    if (form == Form::buffer) {
      return reinterpret_cast<decltype(&clEnqueueReadBuffer)>(function)(
          queue, memory, blocking, device.origin[0], region[0], data, wait_count, wait_list, event);
    }
    if (form == Form::rectangle) {
      return reinterpret_cast<decltype(&clEnqueueReadBufferRect)>(function)(
          queue, memory, blocking, device.origin.data(), host.origin.data(), region.data(), device.row_pitch,
          device.slice_pitch, host.row_pitch, host.slice_pitch, data, wait_count, wait_list, event);
    }
    return reinterpret_cast<decltype(&clEnqueueReadImage)>(function)(
        queue, memory, blocking, device.origin.data(), region.data(), host.row_pitch, host.slice_pitch, data,
        wait_count, wait_list, event);
  }
};

}  // namespace copyplan::intercept::opencl

#pragma GCC visibility push(default)
extern "C" {
// Carries out the call one way or the other.
cl_int copyplan_reroute_opencl(const copyplan::intercept::opencl::Call& call,
                               copyplan::intercept::opencl::QueueTurn& turn) noexcept;
// Moves `time`, the driver's answer for `event`, back to the copy's beginning if the event stands for one.
void copyplan_reroute_opencl_time(cl_event event, cl_profiling_info name, cl_ulong* time) noexcept;
// The program is about to give up its last reference.
void copyplan_reroute_opencl_release(cl_context context) noexcept;
}
#pragma GCC visibility pop
