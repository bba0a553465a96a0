#pragma once

#define CL_TARGET_OPENCL_VERSION 300
#define CL_USE_DEPRECATED_OPENCL_1_2_APIS
#include <CL/cl.h>

namespace copyplan::intercept::opencl {

// How the name of a loader's file begins. PyOpenCL's wheel adds a hash to it.
inline constexpr const char* loader_name = "libOpenCL";

}  // namespace copyplan::intercept::opencl
