#pragma once

#include <cstdint>

#include "intercept/opencl/copies.hpp"
#include "intercept/opencl/loader.hpp"
#include "intercept/record/job.hpp"

// What `trace` records of OpenCL's calls.
namespace copyplan::intercept::opencl {

struct KnownDevice {
  std::uint8_t row = 0;
  bool shares_memory = false;  // With the host, so that a buffer in host memory never moves.
};

KnownDevice device_of(cl_command_queue queue);
KnownDevice first_device_of(cl_context context);

// Commands and waits. Each makes the call, and records it if it succeeds.

// `make` says whether it succeeded.
void record_copy(const Copy& copy, const Command& command, FunctionRef<bool()> take_turn,
                 FunctionRef<bool()> make);

// A kernel, or other work that a later copy may have to wait for.
void record_command(const Command& command, bool is_kernel);
template <std::size_t waits_at, bool is_kernel = false>
void record_work(Call& call) {
  record_command({call, waits_at}, is_kernel);
}

// A blocking map that moves nothing is a wait, or else the pinning of `memory`.
void record_idle_map(cl_mem memory, bool blocks, const Command& command);

void record_finish(Call& call, cl_command_queue queue);
void record_wait_for_events(Call& call, cl_uint count, const cl_event* list);
void release_queue(Call& call, cl_command_queue queue);
void create_user_event(Call& call);

// Commands that move bytes, and that `run` has no use for. Each makes the call, and records it.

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

// Buffers and images in host memory, and the transfers that the driver makes for them unasked. No call shows
// those, so they are inferred from the flags and from whether a kernel gets the buffer.

// After the call that made it, which began at `start`.
void note_created(cl_mem memory, cl_mem_flags flags, const void* host, record::Nanoseconds start);
// These three make the call.
void retain_memory(Call& call, cl_mem memory);
void release_memory(Call& call, cl_mem memory);
void set_argument(Call& call, cl_kernel kernel, cl_uint index, std::size_t size, const void* value);
// Drivers pin a buffer when it is first mapped.
void add_to_pinning(cl_mem memory, record::Nanoseconds time);

}  // namespace copyplan::intercept::opencl
