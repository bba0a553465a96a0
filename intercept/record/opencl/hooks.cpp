#include <cstring>

#include "intercept/preload/hook.hpp"
#include "intercept/record/job.hpp"
#include "intercept/record/opencl/copies.hpp"
#include "intercept/record/opencl/maps.hpp"

namespace copyplan::intercept {
namespace opencl {

// Leaves `body` out where there is nothing to record.
template <auto body, class = decltype(body)>
struct Recorded;

template <auto body, class Result, class Real, class... Arguments>
struct Recorded<body, Result (*)(Real, Arguments...)> {
  static Result call(Real real, Arguments... arguments) {
    const record::Visit visit;
    return visit.records() ? body(real, arguments...) : real(arguments...);
  }
};

// `Arguments` are those between the queue and the wait list.
template <auto note, class... Arguments>
struct Work {
  static cl_int call(cl_int (*real)(cl_command_queue, Arguments..., cl_uint, const cl_event*, cl_event*),
                     cl_command_queue queue, Arguments... arguments, cl_uint waits, const cl_event* list,
                     cl_event* event) {
    return note({queue, waits, list, event},
                [=](cl_event* made) { return real(queue, arguments..., waits, list, made); });
  }
};

// `Before` are the arguments ahead of the flags, and `Middle` those from there to the host's memory.
template <class... Before>
struct Creation {
  template <class... Middle>
  struct Of {
    static cl_mem call(cl_mem (*real)(Before..., cl_mem_flags, Middle..., void*, cl_int*), Before... before,
                       cl_mem_flags flags, Middle... middle, void* host, cl_int* status) {
      const record::Nanoseconds start = record::now();
      cl_mem memory = real(before..., flags, middle..., host, status);
      note_created(memory, flags, host, start);
      return memory;
    }
  };
};

cl_int retain_memory(decltype(&clRetainMemObject) real, cl_mem memory) {
  note_retained(memory);
  return real(memory);
}

cl_int set_argument(decltype(&clSetKernelArg) real, cl_kernel kernel, cl_uint index, Size size,
                    const void* value) {
  const cl_int status = real(kernel, index, size, value);
  if (status != CL_SUCCESS || !value || size != sizeof(void*)) return status;
  cl_mem memory = nullptr;
  std::memcpy(static_cast<void*>(&memory), value, size);
  note_given_to_kernel(memory);
  return status;
}

void* allocate_svm(decltype(&clSVMAlloc) real, cl_context context, cl_svm_mem_flags flags, Size size,
                   cl_uint alignment) {
  void* const memory = real(context, flags, size, alignment);
  add_range({DriverRange::Use::svm, memory, size});
  return memory;
}

void free_svm(decltype(&clSVMFree) real, cl_context context, void* memory) {
  remove_range(DriverRange::Use::svm, memory);
  real(context, memory);
}

// What stands in for each row of COMMANDS.
// NOLINTBEGIN(readability-identifier-naming): the names are OpenCL's.
using clEnqueueNDRangeKernel_body =
    Work<record_kernel, cl_kernel, cl_uint, const Size*, const Size*, const Size*>;
using clEnqueueTask_body = Work<record_kernel, cl_kernel>;
using clEnqueueCopyBuffer_body = ObjectCopy<between_buffers>;
using clEnqueueCopyBufferRect_body = ObjectCopy<between_rectangles>;
using clEnqueueCopyImage_body = ObjectCopy<between_images>;
using clEnqueueCopyImageToBuffer_body = ObjectCopy<image_to_buffer>;
using clEnqueueCopyBufferToImage_body = ObjectCopy<buffer_to_image>;
using clEnqueueFillBuffer_body = Work<record_queued, cl_mem, const void*, Size, Size, Size>;
using clEnqueueFillImage_body = Work<record_queued, cl_mem, const void*, const Size*, const Size*>;
// NOLINTEND(readability-identifier-naming)

using Migration = Work<record_queued, cl_uint, const cl_mem*, cl_mem_migration_flags>;
using Barrier = Work<record_queued>;
using NewBuffer = Creation<cl_context>::Of<Size>;
using NewImage = Creation<cl_context>::Of<const cl_image_format*, const cl_image_desc*>;
using NewBufferWith = Creation<cl_context, const cl_mem_properties*>::Of<Size>;
using NewImageWith =
    Creation<cl_context, const cl_mem_properties*>::Of<const cl_image_format*, const cl_image_desc*>;

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are declarators.
// clang-format off
#define WAITING cl_uint waits, const cl_event* list, cl_event* event
#define READ_OR_WRITE(ROW, verb, upload) \
  ROW(clEnqueue##verb##Buffer, copy_buffer<upload>, CL_INVALID_OPERATION, \
      (cl_command_queue queue, cl_mem buffer, cl_bool blocking, Size offset, Size size, void* data, WAITING), \
      queue, buffer, blocking, offset, size, data, waits, list, event) \
  ROW(clEnqueue##verb##BufferRect, copy_rectangle<upload>, CL_INVALID_OPERATION, \
      (cl_command_queue queue, cl_mem buffer, cl_bool blocking, const Size* origin, const Size* host_origin, \
       const Size* region, Size row, Size slice, Size host_row, Size host_slice, void* data, WAITING), \
      queue, buffer, blocking, origin, host_origin, region, row, slice, host_row, host_slice, data, waits, list, event) \
  ROW(clEnqueue##verb##Image, copy_image<upload>, CL_INVALID_OPERATION, \
      (cl_command_queue queue, cl_mem image, cl_bool blocking, const Size* origin, const Size* region, Size row, \
       Size slice, void* data, WAITING), \
      queue, image, blocking, origin, region, row, slice, data, waits, list, event)

// Each row: the name, what stands in for it, its result without a loader, its parameters and their names.
#define OTHER_CALLS(ROW) \
  READ_OR_WRITE(ROW, Write, true) \
  READ_OR_WRITE(ROW, Read, false) \
  ROW(clEnqueueSVMMemcpy, copy_svm, CL_INVALID_OPERATION, \
      (cl_command_queue queue, cl_bool blocking, void* to, const void* from, Size size, WAITING), \
      queue, blocking, to, from, size, waits, list, event) \
  ROW(clEnqueueMapBuffer, map_buffer, static_cast<void*>(nullptr), \
      (cl_command_queue queue, cl_mem buffer, cl_bool blocking, cl_map_flags flags, Size offset, Size size, WAITING, \
       cl_int* status), \
      queue, buffer, blocking, flags, offset, size, waits, list, event, status) \
  ROW(clEnqueueMapImage, map_image, static_cast<void*>(nullptr), \
      (cl_command_queue queue, cl_mem image, cl_bool blocking, cl_map_flags flags, const Size* origin, \
       const Size* region, Size* row, Size* slice, WAITING, cl_int* status), \
      queue, image, blocking, flags, origin, region, row, slice, waits, list, event, status) \
  ROW(clEnqueueSVMMap, map_svm, CL_INVALID_OPERATION, \
      (cl_command_queue queue, cl_bool blocking, cl_map_flags flags, void* data, Size size, WAITING), \
      queue, blocking, flags, data, size, waits, list, event) \
  ROW(clEnqueueUnmapMemObject, unmap, CL_INVALID_OPERATION, \
      (cl_command_queue queue, cl_mem memory, void* mapped, WAITING), queue, memory, mapped, waits, list, event) \
  ROW(clEnqueueSVMUnmap, unmap_svm, CL_INVALID_OPERATION, (cl_command_queue queue, void* mapped, WAITING), \
      queue, mapped, waits, list, event) \
  ROW(clEnqueueMigrateMemObjects, Migration::call, CL_INVALID_OPERATION, \
      (cl_command_queue queue, cl_uint count, const cl_mem* objects, cl_mem_migration_flags flags, WAITING), \
      queue, count, objects, flags, waits, list, event) \
  ROW(clEnqueueBarrierWithWaitList, Barrier::call, CL_INVALID_OPERATION, (cl_command_queue queue, WAITING), \
      queue, waits, list, event) \
  ROW(clFinish, finish, CL_INVALID_OPERATION, (cl_command_queue queue), queue) \
  ROW(clWaitForEvents, wait_for_events, CL_INVALID_OPERATION, (cl_uint count, const cl_event* list), count, list) \
  ROW(clReleaseCommandQueue, release_queue, CL_INVALID_OPERATION, (cl_command_queue queue), queue) \
  ROW(clCreateUserEvent, create_user_event, cl_event{}, (cl_context context, cl_int* status), context, status) \
  ROW(clCreateBuffer, NewBuffer::call, cl_mem{}, \
      (cl_context context, cl_mem_flags flags, Size size, void* host, cl_int* status), \
      context, flags, size, host, status) \
  ROW(clCreateBufferWithProperties, NewBufferWith::call, cl_mem{}, \
      (cl_context context, const cl_mem_properties* properties, cl_mem_flags flags, Size size, void* host, \
       cl_int* status), \
      context, properties, flags, size, host, status) \
  ROW(clCreateImage, NewImage::call, cl_mem{}, \
      (cl_context context, cl_mem_flags flags, const cl_image_format* format, const cl_image_desc* shape, void* host, \
       cl_int* status), \
      context, flags, format, shape, host, status) \
  ROW(clCreateImageWithProperties, NewImageWith::call, cl_mem{}, \
      (cl_context context, const cl_mem_properties* properties, cl_mem_flags flags, const cl_image_format* format, \
       const cl_image_desc* shape, void* host, cl_int* status), \
      context, properties, flags, format, shape, host, status) \
  ROW(clRetainMemObject, retain_memory, CL_INVALID_OPERATION, (cl_mem memory), memory) \
  ROW(clReleaseMemObject, release_memory, CL_INVALID_OPERATION, (cl_mem memory), memory) \
  ROW(clSetKernelArg, set_argument, CL_INVALID_OPERATION, \
      (cl_kernel kernel, cl_uint index, Size size, const void* value), kernel, index, size, value) \
  ROW(clSVMAlloc, allocate_svm, static_cast<void*>(nullptr), \
      (cl_context context, cl_svm_mem_flags flags, Size size, cl_uint alignment), context, flags, size, alignment) \
  ROW(clSVMFree, free_svm, void(), (cl_context context, void* memory), context, memory)

#define DEFINE_CALL(symbol, body, ...) COPYPLAN_HOOK(symbol, loader_name, Recorded<body>::call, __VA_ARGS__)
#define DEFINE_COMMAND(symbol, parameters, ...) \
  DEFINE_CALL(symbol, symbol##_body::call, CL_INVALID_OPERATION, (cl_command_queue queue, UNWRAP parameters, WAITING), \
              queue, __VA_ARGS__, waits, list, event)

OTHER_CALLS(DEFINE_CALL)
COMMANDS(DEFINE_COMMAND)

constexpr std::array call_hooks{OTHER_CALLS(LIST)};
constexpr std::array command_hooks{COMMANDS(LIST)};
// clang-format on
// NOLINTEND(bugprone-macro-parentheses)

}  // namespace opencl

HookTable opencl_hooks() { return opencl::call_hooks; }
HookTable opencl_command_hooks() { return opencl::command_hooks; }

}  // namespace copyplan::intercept
