#pragma once

#include "intercept/opencl/loader.hpp"

// The event that a program gets for a rerouted copy is that of its last command. These make its profiling
// times those of the whole copy.
namespace copyplan::intercept::opencl {

// `marker` came just before the copy. Both have ended.
void remember_times(cl_event marker, cl_event last);
// `time` is the driver's answer for `event`.
cl_ulong corrected_time(cl_event event, cl_profiling_info name, cl_ulong time);

}  // namespace copyplan::intercept::opencl
