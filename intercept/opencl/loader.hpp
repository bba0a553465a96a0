#pragma once

#define CL_TARGET_OPENCL_VERSION 300
#include <CL/cl.h>

#include "intercept/preload/symbols.hpp"

// The functions of OpenCL's loader that the hooks call themselves.
namespace copyplan::intercept::opencl {

// How the name of a loader's file begins. PyOpenCL's wheel adds a hash to it.
inline constexpr const char* loader_name = "libOpenCL";

// NOLINTBEGIN(bugprone-macro-parentheses, readability-identifier-naming): the names are OpenCL's.
#define LOADER_FUNCTION(member, symbol) \
  LazyFunction<decltype(::symbol), CL_INVALID_OPERATION> member { loader_name, #symbol }

struct DriverFunctions {
  LOADER_FUNCTION(device_info, clGetDeviceInfo);
  LOADER_FUNCTION(context_info, clGetContextInfo);
  LOADER_FUNCTION(queue_info, clGetCommandQueueInfo);
  LOADER_FUNCTION(memory_info, clGetMemObjectInfo);
  LOADER_FUNCTION(image_info, clGetImageInfo);
  LOADER_FUNCTION(event_info, clGetEventInfo);
  LOADER_FUNCTION(profiling_info, clGetEventProfilingInfo);
  LOADER_FUNCTION(enqueue_marker, clEnqueueMarkerWithWaitList);
  LOADER_FUNCTION(flush, clFlush);
  LOADER_FUNCTION(wait_for_events, clWaitForEvents);
  LOADER_FUNCTION(retain_event, clRetainEvent);
  LOADER_FUNCTION(release_event, clReleaseEvent);
  LOADER_FUNCTION(set_user_event, clSetUserEventStatus);
  LOADER_FUNCTION(call_at_release, clSetMemObjectDestructorCallback);
  LazyFunction<decltype(::clCreateUserEvent), nullptr> create_user_event{loader_name, "clCreateUserEvent"};
};
#undef LOADER_FUNCTION
// NOLINTEND(bugprone-macro-parentheses, readability-identifier-naming)

// NOLINTNEXTLINE(bugprone-dynamic-static-initializers): it is constinit.
[[gnu::visibility("hidden")]] extern constinit DriverFunctions driver;

// `otherwise` if the driver will not tell.
template <class Value>
Value info(auto& question, auto object, cl_uint name, Value otherwise = {}) {
  Value value{};
  // NOLINTNEXTLINE(bugprone-sizeof-expression): some answers are handles.
  return question(object, name, sizeof value, &value, nullptr) == CL_SUCCESS ? value : otherwise;
}

inline cl_int state_of(cl_event event) {
  return info<cl_int>(driver.event_info, event, CL_EVENT_COMMAND_EXECUTION_STATUS, CL_INVALID_EVENT);
}
inline bool has_ended(cl_event event) { return state_of(event) <= CL_COMPLETE; }

inline std::size_t pixel_bytes(cl_mem image) {
  return info<std::size_t>(driver.image_info, image, CL_IMAGE_ELEMENT_SIZE);
}

inline bool has_property(cl_command_queue queue, cl_command_queue_properties property) {
  return (info<cl_command_queue_properties>(driver.queue_info, queue, CL_QUEUE_PROPERTIES) & property) != 0;
}

}  // namespace copyplan::intercept::opencl
