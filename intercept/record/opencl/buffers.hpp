#pragma once

#include <optional>

#include "intercept/opencl/declarations.hpp"
#include "intercept/record/entry.hpp"

// Buffers and images in host memory, and the transfers that the driver makes for them unasked. No call shows
// those, so they are inferred from the flags and from whether a kernel gets the buffer.
namespace copyplan::intercept::opencl {

// After the call that made it, which began at `start`.
void note_created(cl_mem memory, cl_mem_flags flags, const void* host, record::Nanoseconds start);
void note_retained(cl_mem memory);
// Makes the call.
cl_int release_memory(decltype(&clReleaseMemObject) real, cl_mem memory);
// `memory` may be any bytes of that size.
void note_given_to_kernel(cl_mem memory);
// Drivers pin a buffer when it is first mapped.
void add_to_pinning(cl_mem memory, record::Nanoseconds time);

// False if it has a place on the device, or is not known.
bool stays_in_host_memory(cl_mem memory);

// Host memory that the driver knows of. OpenCL has no question for that.
struct DriverRange {
  enum class Use { mapped, backing, svm };

  Use use;
  const void* data;
  std::size_t size;
  std::size_t bytes_to_upload = 0;  // When it is unmapped.
};

void add_range(const DriverRange& range);
std::optional<DriverRange> remove_range(DriverRange::Use use, const void* data);
std::optional<DriverRange> range_at(const void* data);

}  // namespace copyplan::intercept::opencl
