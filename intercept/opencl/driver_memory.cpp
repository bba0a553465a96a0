#include "intercept/opencl/driver_memory.hpp"

#include <cstdint>

#include "intercept/opencl/queue_turn.hpp"
#include "intercept/opencl/shared_list.hpp"
#include "intercept/preload/gate.hpp"
#include "intercept/preload/hook.hpp"

namespace copyplan::intercept::opencl {
namespace {

enum class Use { mapped, svm, backing };

struct KnownRange {
  std::uintptr_t begin;
  std::size_t size;
  Use use;
};

constinit SharedList<KnownRange> known_ranges;
constinit Hook destructor_callback{"clSetMemObjectDestructorCallback", loader_name, nullptr};

void note_range(Use use, const void* data, std::size_t size) {
  if (data && !ignored(size)) known_ranges.add({reinterpret_cast<std::uintptr_t>(data), size, use});
}

void forget_range(Use use, const void* data) {
  known_ranges.remove_one([&](const KnownRange& range) {
    return range.use == use && range.begin == reinterpret_cast<std::uintptr_t>(data);
  });
}

cl_mem note_backing(cl_mem buffer, cl_mem_flags flags, void* host, std::size_t size) {
  if (!buffer || (flags & CL_MEM_USE_HOST_PTR) == 0 || ignored(size)) return buffer;
  note_range(Use::backing, host, size);
  const auto at_end =
      reinterpret_cast<decltype(&clSetMemObjectDestructorCallback)>(destructor_callback.behind_export());
  const auto forget = [](cl_mem /*buffer*/, void* data) { forget_range(Use::backing, data); };
  if (at_end) at_end(buffer, forget, host);
  return buffer;
}

}  // namespace

bool touches_driver_memory(const void* data, std::size_t size) {
  const auto begin = reinterpret_cast<std::uintptr_t>(data);
  return known_ranges.has([&](const KnownRange& range) {
    return begin - range.begin < range.size || range.begin - begin < size;
  });
}

void* map_buffer(decltype(&clEnqueueMapBuffer) real, cl_command_queue queue, cl_mem buffer, cl_bool blocking,
                 cl_map_flags flags, std::size_t offset, std::size_t size, cl_uint waits,
                 const cl_event* list, cl_event* event, cl_int* status) {
  const QueueTurn turn{queue};
  void* const mapped = real(queue, buffer, blocking, flags, offset, size, waits, list, event, status);
  note_range(Use::mapped, mapped, size);
  return mapped;
}

cl_int unmap(decltype(&clEnqueueUnmapMemObject) real, cl_command_queue queue, cl_mem memory, void* mapped,
             cl_uint waits, const cl_event* list, cl_event* event) {
  const QueueTurn turn{queue};
  const cl_int status = real(queue, memory, mapped, waits, list, event);
  if (status == CL_SUCCESS) forget_range(Use::mapped, mapped);
  return status;
}

void* allocate_svm(decltype(&clSVMAlloc) real, cl_context context, cl_svm_mem_flags flags, std::size_t size,
                   cl_uint alignment) {
  void* const memory = real(context, flags, size, alignment);
  note_range(Use::svm, memory, size);
  return memory;
}

void free_svm(decltype(&clSVMFree) real, cl_context context, void* memory) {
  forget_range(Use::svm, memory);
  real(context, memory);
}

cl_mem create_buffer(decltype(&clCreateBuffer) real, cl_context context, cl_mem_flags flags, std::size_t size,
                     void* host, cl_int* status) {
  return note_backing(real(context, flags, size, host, status), flags, host, size);
}

cl_mem create_buffer_with(decltype(&clCreateBufferWithProperties) real, cl_context context,
                          const cl_mem_properties* properties, cl_mem_flags flags, std::size_t size,
                          void* host, cl_int* status) {
  return note_backing(real(context, properties, flags, size, host, status), flags, host, size);
}

}  // namespace copyplan::intercept::opencl
