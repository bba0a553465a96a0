#pragma once

#include "intercept/opencl/command.hpp"

// Commands that move bytes, and that `run` has no use for. Each makes the call, and records it.
namespace copyplan::intercept::opencl {

using Size = std::size_t;

// In bytes. Without an image, the region is in bytes already.
Extent extent_of(const Size* region, cl_mem image = nullptr);

// Between two of the driver's objects, which are the call's second and third arguments.
void record_object_copy(const Command& command, Extent extent, Shape shape);

inline void record_buffer_copy(Call& call) {
  record_object_copy({call, 6}, {call.arguments[5]}, Shape::block);
}

inline void record_rectangle_copy(Call& call) {
  record_object_copy({call, 10}, extent_of(from_word<const Size*>(call.arguments[5])), Shape::rows);
}

template <Size image_at, Size region_at>
void record_image_copy(Call& call) {
  const Extent extent = extent_of(from_word<const Size*>(call.arguments[region_at]),
                                  from_word<cl_mem>(call.arguments[image_at]));
  record_object_copy({call, 6}, extent, Shape::image);
}

void record_svm_copy(Call& call, Word queue, cl_bool blocking, Word to, Word from, Size size);

struct Map {
  cl_mem memory;  // Null for shared virtual memory.
  bool blocks;
  cl_map_flags flags;
  Size bytes;
};

// A map is a download, unless it discards the contents. Returns how many bytes its unmap will upload. Neither
// moves a buffer that stays in host memory.
Size record_map(const Map& map, const Command& command);

}  // namespace copyplan::intercept::opencl
