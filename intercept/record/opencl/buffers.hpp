#pragma once

#include "intercept/opencl/command.hpp"
#include "intercept/record/entry.hpp"

// Buffers and images in host memory, and the transfers that the driver makes for them unasked. No call shows
// those, so they are inferred from the flags and from whether a kernel gets the buffer.
namespace copyplan::intercept::opencl {

// After the call that made it, which began at `start`.
void note_created(cl_mem memory, cl_mem_flags flags, const void* host, record::Nanoseconds start);
// These three make the call.
void retain_memory(Call& call, cl_mem memory);
void release_memory(Call& call, cl_mem memory);
void set_argument(Call& call, cl_kernel kernel, cl_uint index, std::size_t size, const void* value);
// Drivers pin a buffer when it is first mapped.
void add_to_pinning(cl_mem memory, record::Nanoseconds time);

// False if it has a place on the device, or is not known.
bool stays_in_host_memory(cl_mem memory);

}  // namespace copyplan::intercept::opencl
