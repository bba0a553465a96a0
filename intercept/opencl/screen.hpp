#pragma once

#include "intercept/opencl/call.hpp"

// The bodies of the hooks that lead to libcopyplan-reroute.
namespace copyplan::intercept::opencl {

// Makes the call as it is, unless it could gain.
cl_int screen(const Call& call);
// Zero if the driver will not tell.
std::size_t pixel_bytes(cl_mem image);

cl_int profiling_info(decltype(&clGetEventProfilingInfo) real, cl_event event, cl_profiling_info name,
                      std::size_t size, void* value, std::size_t* written);
cl_int retain_context(decltype(&clRetainContext) real, cl_context context);
cl_int release_context(decltype(&clReleaseContext) real, cl_context context);

}  // namespace copyplan::intercept::opencl
