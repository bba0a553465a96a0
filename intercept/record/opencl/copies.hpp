#pragma once

#include "intercept/opencl/commands.hpp"
#include "intercept/record/opencl/buffers.hpp"
#include "intercept/record/opencl/loader.hpp"
#include "intercept/record/opencl/queues.hpp"

// What each copy call does in place of the loader's under `trace`.
namespace copyplan::intercept::opencl {

using record::HostMemory;
using record::Operation;

inline Size volume(const Size* region) { return region ? region[0] * region[1] * region[2] : 0; }
inline Size pixel_size(cl_mem image) { return info<Size>(ask.image_info, image, CL_IMAGE_ELEMENT_SIZE); }

// As in the API, a pitch of zero means no gaps.
inline record::HostBytes host_box(const void* data, Size width, const Size* region, Size row, Size slice) {
  if (row == 0) row = width;
  return {data, width, region[1], row, region[2], slice != 0 ? slice : row * region[1]};
}

inline record::Copy read_or_write(bool upload, cl_mem memory, cl_bool blocking, trace::Shape shape,
                                  const record::HostBytes& host) {
  const bool pinned = range_at(host.data).has_value();
  const bool gains = blocking && !pinned &&
                     (info<cl_mem_flags>(ask.memory_info, memory, CL_MEM_FLAGS) &
                      (CL_MEM_USE_HOST_PTR | CL_MEM_ALLOC_HOST_PTR)) == 0;
  return {.operation = upload ? Operation::upload : Operation::download,
          .memory = pinned ? HostMemory::pinned : HostMemory::pageable,
          .shape = shape,
          .bytes = host.width * host.rows * host.slices,
          .parts = shape == trace::Shape::block ? 0 : host.rows * host.slices,
          .host = host,
          .blocks = blocking != CL_FALSE,
          .is_reroutable = gains};
}

template <bool upload>
cl_int copy_buffer(decltype(&clEnqueueReadBuffer) real, cl_command_queue queue, cl_mem buffer,
                   cl_bool blocking, Size offset, Size size, void* data, cl_uint waits, const cl_event* list,
                   cl_event* event) {
  return record_copy(
      read_or_write(upload, buffer, blocking, trace::Shape::block, {data, size}), {queue, waits, list, event},
      [=](cl_event* made) { return real(queue, buffer, blocking, offset, size, data, waits, list, made); });
}

template <bool upload>
cl_int copy_rectangle(decltype(&clEnqueueReadBufferRect) real, cl_command_queue queue, cl_mem buffer,
                      cl_bool blocking, const Size* origin, const Size* host_origin, const Size* region,
                      Size row, Size slice, Size host_row, Size host_slice, void* data, cl_uint waits,
                      const cl_event* list, cl_event* event) {
  const auto enqueue = [=](cl_event* made) {
    return real(queue, buffer, blocking, origin, host_origin, region, row, slice, host_row, host_slice, data,
                waits, list, made);
  };
  if (!host_origin || !region || !data) return enqueue(event);
  record::HostBytes host = host_box(data, region[0], region, host_row, host_slice);
  host.data = static_cast<char*>(data) + host_origin[0] + host_origin[1] * host.row_pitch +
              host_origin[2] * host.slice_pitch;
  return record_copy(read_or_write(upload, buffer, blocking, trace::Shape::rows, host),
                     {queue, waits, list, event}, enqueue);
}

template <bool upload>
cl_int copy_image(decltype(&clEnqueueReadImage) real, cl_command_queue queue, cl_mem image, cl_bool blocking,
                  const Size* origin, const Size* region, Size row, Size slice, void* data, cl_uint waits,
                  const cl_event* list, cl_event* event) {
  const auto enqueue = [=](cl_event* made) {
    return real(queue, image, blocking, origin, region, row, slice, data, waits, list, made);
  };
  if (!region) return enqueue(event);
  // In an array of rows, the slice pitch is the one that counts.
  const bool is_rows =
      info<cl_mem_object_type>(ask.memory_info, image, CL_MEM_TYPE) == CL_MEM_OBJECT_IMAGE1D_ARRAY;
  const record::HostBytes host =
      host_box(data, region[0] * pixel_size(image), region, is_rows && slice != 0 ? slice : row, slice);
  return record_copy(read_or_write(upload, image, blocking, trace::Shape::image, host),
                     {queue, waits, list, event}, enqueue);
}

inline cl_int copy_svm(decltype(&clEnqueueSVMMemcpy) real, cl_command_queue queue, cl_bool blocking, void* to,
                       const void* from, Size size, cl_uint waits, const cl_event* list, cl_event* event) {
  const Command command{queue, waits, list, event};
  const auto enqueue = [=](cl_event* made) {
    return real(queue, blocking, to, from, size, waits, list, made);
  };
  const auto is_svm = [](const void* data) {
    const auto range = range_at(data);
    return range && range->use == DriverRange::Use::svm;
  };
  const bool upload = is_svm(to);
  if (upload == is_svm(from)) {
    return record_copy({.operation = Operation::device_copy, .bytes = size, .blocks = blocking != CL_FALSE},
                       command, enqueue);
  }
  record::Copy copy =
      read_or_write(upload, nullptr, blocking, trace::Shape::block, {upload ? from : to, size});
  copy.is_reroutable = false;
  return record_copy(copy, command, enqueue);
}

// Between two of the driver's objects. It crosses the link if just one of them is in host memory.
inline record::Copy between(cl_mem from, cl_mem to, Size bytes, trace::Shape shape) {
  const bool upload = stays_in_host_memory(from);
  if (upload == stays_in_host_memory(to))
    return {.operation = Operation::device_copy, .shape = shape, .bytes = bytes};
  return {.operation = upload ? Operation::upload : Operation::download,
          .memory = HostMemory::pinned,
          .shape = shape,
          .bytes = bytes};
}

inline record::Copy between_buffers(cl_mem from, cl_mem to, Size /*offset*/, Size /*offset*/, Size size) {
  return between(from, to, size, trace::Shape::block);
}
inline record::Copy between_rectangles(cl_mem from, cl_mem to, const Size* /*origin*/, const Size* /*origin*/,
                                       const Size* region, Size /*row*/, Size /*slice*/, Size /*row*/,
                                       Size /*slice*/) {
  record::Copy copy = between(from, to, volume(region), trace::Shape::rows);
  if (region) copy.parts = region[1] * region[2];
  return copy;
}
inline record::Copy between_images(cl_mem from, cl_mem to, const Size* /*origin*/, const Size* /*origin*/,
                                   const Size* region) {
  return between(from, to, volume(region) * pixel_size(from), trace::Shape::image);
}
inline record::Copy image_to_buffer(cl_mem from, cl_mem to, const Size* origin, const Size* region,
                                    Size /*offset*/) {
  return between_images(from, to, origin, origin, region);
}
inline record::Copy buffer_to_image(cl_mem from, cl_mem to, Size /*offset*/, const Size* /*origin*/,
                                    const Size* region) {
  return between(from, to, volume(region) * pixel_size(to), trace::Shape::image);
}

// `describe` takes the arguments between the queue and the wait list.
template <auto describe, class = decltype(describe)>
struct ObjectCopy;

template <auto describe, class... Arguments>
struct ObjectCopy<describe, record::Copy (*)(Arguments...)> {
  static cl_int call(cl_int (*real)(cl_command_queue, Arguments..., cl_uint, const cl_event*, cl_event*),
                     cl_command_queue queue, Arguments... arguments, cl_uint waits, const cl_event* list,
                     cl_event* event) {
    return record_copy(describe(arguments...), {queue, waits, list, event},
                       [=](cl_event* made) { return real(queue, arguments..., waits, list, made); });
  }
};

}  // namespace copyplan::intercept::opencl
