#pragma once

#include "intercept/opencl/declarations.hpp"
#include "intercept/record/lazy_function.hpp"
#include "intercept/record/tables.hpp"

// The questions that recording puts to OpenCL's loader.
namespace copyplan::intercept::opencl {

// NOLINTBEGIN(bugprone-macro-parentheses, readability-identifier-naming): the names are OpenCL's.
#define LOADER_FUNCTION(member, symbol) \
  record::LazyFunction<decltype(::symbol), CL_INVALID_OPERATION> member { loader_name, #symbol }

struct Questions {
  LOADER_FUNCTION(device_info, clGetDeviceInfo);
  LOADER_FUNCTION(context_info, clGetContextInfo);
  LOADER_FUNCTION(queue_info, clGetCommandQueueInfo);
  LOADER_FUNCTION(memory_info, clGetMemObjectInfo);
  LOADER_FUNCTION(image_info, clGetImageInfo);
  LOADER_FUNCTION(event_info, clGetEventInfo);
  LOADER_FUNCTION(profiling_info, clGetEventProfilingInfo);
  LOADER_FUNCTION(enqueue_marker, clEnqueueMarkerWithWaitList);
  LOADER_FUNCTION(wait_for_events, clWaitForEvents);
  LOADER_FUNCTION(retain_event, clRetainEvent);
  LOADER_FUNCTION(release_event, clReleaseEvent);
};
#undef LOADER_FUNCTION
// NOLINTEND(bugprone-macro-parentheses, readability-identifier-naming)

// NOLINTNEXTLINE(bugprone-dynamic-static-initializers): it is constinit.
[[gnu::visibility("hidden")]] extern constinit Questions ask;

// `otherwise` if the driver will not tell.
template <class Value>
Value info(auto& question, auto object, cl_uint name, Value otherwise = {}) {
  Value value{};
  // NOLINTNEXTLINE(bugprone-sizeof-expression): some answers are handles.
  return question(object, name, sizeof value, &value, nullptr) == CL_SUCCESS ? value : otherwise;
}

struct KnownDevice {
  std::uint8_t row = 0;
  bool shares_memory = false;  // With the host, so that a buffer in host memory never moves.
};

KnownDevice device_of(cl_command_queue queue);
KnownDevice first_device_of(cl_context context);

bool has_ended(cl_event event);

}  // namespace copyplan::intercept::opencl
