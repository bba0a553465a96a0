#include "intercept/record/opencl/maps.hpp"

#include "intercept/record/opencl/copies.hpp"

namespace copyplan::intercept::opencl {
namespace {

struct Map {
  cl_mem memory;  // Null for shared virtual memory.
  cl_bool blocking;
  cl_map_flags flags;
  Size bytes;
};

// `enqueue` sets `mapped`.
cl_int record_map(const Map& map, void* const& mapped, const Command& command, Enqueue enqueue) {
  const bool moves = map.memory ? !stays_in_host_memory(map.memory) : !device_of(command.queue).shares_memory;
  const bool blocks = map.blocking != CL_FALSE;
  const record::Copy copy{
      .operation = Operation::download, .shape = trace::Shape::map, .bytes = map.bytes, .blocks = blocks};
  const cl_int status = moves && (map.flags & CL_MAP_WRITE_INVALIDATE_REGION) == 0
                            ? record_copy(copy, command, enqueue)
                            : record_idle_map(map.memory, blocks, command, enqueue);
  const bool uploads = moves && (map.flags & (CL_MAP_WRITE | CL_MAP_WRITE_INVALIDATE_REGION)) != 0;
  if (status == CL_SUCCESS) add_range({DriverRange::Use::mapped, mapped, map.bytes, uploads ? map.bytes : 0});
  return status;
}

// Its bytes are not hashed, as they may be gone when the call returns.
cl_int record_unmap(const void* mapped, const Command& command, Enqueue enqueue) {
  const auto range = remove_range(DriverRange::Use::mapped, mapped);
  if (!range || range->bytes_to_upload == 0) return enqueue(command.event);
  return record_copy(
      {.operation = Operation::upload, .shape = trace::Shape::map, .bytes = range->bytes_to_upload}, command,
      enqueue);
}

}  // namespace

void* map_buffer(decltype(&clEnqueueMapBuffer) real, cl_command_queue queue, cl_mem buffer, cl_bool blocking,
                 cl_map_flags flags, Size offset, Size size, cl_uint waits, const cl_event* list,
                 cl_event* event, cl_int* status) {
  void* mapped = nullptr;
  record_map({buffer, blocking, flags, size}, mapped, {queue, waits, list, event}, [&](cl_event* made) {
    mapped = real(queue, buffer, blocking, flags, offset, size, waits, list, made, status);
    return mapped ? CL_SUCCESS : CL_MAP_FAILURE;
  });
  return mapped;
}

void* map_image(decltype(&clEnqueueMapImage) real, cl_command_queue queue, cl_mem image, cl_bool blocking,
                cl_map_flags flags, const Size* origin, const Size* region, Size* row, Size* slice,
                cl_uint waits, const cl_event* list, cl_event* event, cl_int* status) {
  void* mapped = nullptr;
  const Map map{image, blocking, flags, volume(region) * pixel_size(image)};
  record_map(map, mapped, {queue, waits, list, event}, [&](cl_event* made) {
    mapped = real(queue, image, blocking, flags, origin, region, row, slice, waits, list, made, status);
    return mapped ? CL_SUCCESS : CL_MAP_FAILURE;
  });
  return mapped;
}

cl_int map_svm(decltype(&clEnqueueSVMMap) real, cl_command_queue queue, cl_bool blocking, cl_map_flags flags,
               void* data, Size size, cl_uint waits, const cl_event* list, cl_event* event) {
  return record_map({nullptr, blocking, flags, size}, data, {queue, waits, list, event}, [=](cl_event* made) {
    return real(queue, blocking, flags, data, size, waits, list, made);
  });
}

cl_int unmap(decltype(&clEnqueueUnmapMemObject) real, cl_command_queue queue, cl_mem memory, void* mapped,
             cl_uint waits, const cl_event* list, cl_event* event) {
  return record_unmap(mapped, {queue, waits, list, event},
                      [=](cl_event* made) { return real(queue, memory, mapped, waits, list, made); });
}

cl_int unmap_svm(decltype(&clEnqueueSVMUnmap) real, cl_command_queue queue, void* mapped, cl_uint waits,
                 const cl_event* list, cl_event* event) {
  return record_unmap(mapped, {queue, waits, list, event},
                      [=](cl_event* made) { return real(queue, mapped, waits, list, made); });
}

}  // namespace copyplan::intercept::opencl
