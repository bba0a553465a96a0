#pragma once

#include "intercept/copy.hpp"
#include "intercept/opencl/loader.hpp"

// Host memory that the driver knows of: mapped, shared with a device, or behind a buffer. OpenCL has no
// question for that, so the hooks keep track.
namespace copyplan::intercept::opencl {

struct DriverRange {
  enum class Use { mapped, backing, svm };

  Use use;
  Word start;
  std::size_t size;
  std::size_t bytes_to_upload = 0;  // When it is unmapped.
};

void add_range(const DriverRange& range);
// For a new buffer or image with CL_MEM_USE_HOST_PTR, until the driver destroys it.
void add_backing(cl_mem memory, void* host);
std::optional<DriverRange> remove_range(DriverRange::Use use, Word start);
std::optional<DriverRange> range_overlapping(Word start, std::size_t size);

}  // namespace copyplan::intercept::opencl
