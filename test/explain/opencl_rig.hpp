#pragma once

#define CL_TARGET_OPENCL_VERSION 200
#include <CL/cl.h>

#include "rig.hpp"

// The names that an OpenCL recipe takes for granted.
namespace recipes {

inline cl_device_id device_id;
inline cl_context context;
inline cl_command_queue queue;
inline cl_kernel kernel;
inline cl_mem device;
inline cl_mem device2;
inline cl_mem other_data;
inline cl_mem parts[most_chunks];  // NOLINT(modernize-avoid-c-arrays): the recipes are C.
inline cl_mem backing;             // Of pinned memory that the application has already.

}  // namespace recipes
