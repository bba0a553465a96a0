#pragma once

#include <array>

#include "planner/model/strategy.hpp"
#include "transfer/opencl/loader.hpp"
#include "transfer/payload.hpp"

namespace copyplan::opencl {

// A box of an image's pixels, taken as one run of bytes: row after row, and slice after slice.
struct ImageRegion {
  cl_mem image;
  std::array<std::size_t, 3> origin;
  std::array<std::size_t, 3> size;
  Bytes pixel_bytes;
};

// The block's device memory is an ImageRegion, and it begins and ends between pixels. It may take several
// commands, so the queue must run them in order. `event` is the last one's.
void enqueue_image_copy(cl_command_queue queue, Direction direction, const CopyBlock& block, cl_bool blocking,
                        cl_event* event);

}  // namespace copyplan::opencl
