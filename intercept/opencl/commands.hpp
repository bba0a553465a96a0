#pragma once

#include <cstddef>

#include "intercept/opencl/declarations.hpp"

// The commands that keep to a device, for the hooks of `run` and of `trace`.
namespace copyplan::intercept::opencl {

using Size = std::size_t;

}  // namespace copyplan::intercept::opencl

// Each row: the name, its parameters between the queue and the wait list, and their names.
// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are declarators.
// clang-format off
#define COMMANDS(ROW) \
  ROW(clEnqueueNDRangeKernel, \
      (cl_kernel kernel, cl_uint axes, const Size* offset, const Size* global, const Size* local), \
      kernel, axes, offset, global, local) \
  ROW(clEnqueueTask, (cl_kernel kernel), kernel) \
  ROW(clEnqueueCopyBuffer, (cl_mem from, cl_mem to, Size from_offset, Size to_offset, Size size), \
      from, to, from_offset, to_offset, size) \
  ROW(clEnqueueCopyBufferRect, \
      (cl_mem from, cl_mem to, const Size* from_origin, const Size* to_origin, const Size* region, \
       Size from_row, Size from_slice, Size to_row, Size to_slice), \
      from, to, from_origin, to_origin, region, from_row, from_slice, to_row, to_slice) \
  ROW(clEnqueueCopyImage, \
      (cl_mem from, cl_mem to, const Size* from_origin, const Size* to_origin, const Size* region), \
      from, to, from_origin, to_origin, region) \
  ROW(clEnqueueCopyImageToBuffer, (cl_mem from, cl_mem to, const Size* origin, const Size* region, Size offset), \
      from, to, origin, region, offset) \
  ROW(clEnqueueCopyBufferToImage, (cl_mem from, cl_mem to, Size offset, const Size* origin, const Size* region), \
      from, to, offset, origin, region) \
  ROW(clEnqueueFillBuffer, (cl_mem buffer, const void* pattern, Size pattern_size, Size offset, Size size), \
      buffer, pattern, pattern_size, offset, size) \
  ROW(clEnqueueFillImage, (cl_mem image, const void* colour, const Size* origin, const Size* region), \
      image, colour, origin, region)

#define UNWRAP(...) __VA_ARGS__
#define LIST(symbol, ...) &symbol##_hook,
// clang-format on
// NOLINTEND(bugprone-macro-parentheses)
