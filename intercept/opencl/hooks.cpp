#include "intercept/opencl/driver_memory.hpp"
#include "intercept/opencl/screen.hpp"
#include "intercept/preload/gate.hpp"
#include "intercept/preload/hook.hpp"

namespace copyplan::intercept {
namespace opencl {
namespace {

using Size = std::size_t;

constexpr Size largest_pixel_bytes = 16;

Triple triple(const Size* values) { return {values[0], values[1], values[2]}; }

template <bool upload>
cl_int copy_buffer(decltype(&clEnqueueReadBuffer) real, cl_command_queue queue, cl_mem buffer,
                   cl_bool blocking, Size offset, Size size, void* data, cl_uint waits, const cl_event* list,
                   cl_event* event) {
  return screen({Form::buffer, upload, reinterpret_cast<void*>(real), queue, buffer, blocking,
                 Layout{{offset}}, Layout{}, Triple{size, 1, 1}, 1, data, waits, list, event});
}

template <bool upload>
cl_int copy_rectangle(decltype(&clEnqueueReadBufferRect) real, cl_command_queue queue, cl_mem buffer,
                      cl_bool blocking, const Size* origin, const Size* host_origin, const Size* region,
                      Size row, Size slice, Size host_row, Size host_slice, void* data, cl_uint waits,
                      const cl_event* list, cl_event* event) {
  if (!origin || !host_origin || !region) {
    return real(queue, buffer, blocking, origin, host_origin, region, row, slice, host_row, host_slice, data,
                waits, list, event);
  }
  return screen({Form::rectangle, upload, reinterpret_cast<void*>(real), queue, buffer, blocking,
                 Layout{triple(origin), row, slice}, Layout{triple(host_origin), host_row, host_slice},
                 triple(region), 1, data, waits, list, event});
}

template <bool upload>
cl_int copy_image(decltype(&clEnqueueReadImage) real, cl_command_queue queue, cl_mem image, cl_bool blocking,
                  const Size* origin, const Size* region, Size row, Size slice, void* data, cl_uint waits,
                  const cl_event* list, cl_event* event) {
  if (!origin || !region || ignored(region[0] * region[1] * region[2] * largest_pixel_bytes)) {
    const QueueTurn turn{queue};
    return real(queue, image, blocking, origin, region, row, slice, data, waits, list, event);
  }
  return screen({Form::image, upload, reinterpret_cast<void*>(real), queue, image, blocking,
                 Layout{triple(origin)}, Layout{{}, row, slice}, triple(region), pixel_bytes(image), data,
                 waits, list, event});
}

constexpr cl_int no_loader = CL_INVALID_OPERATION;

}  // namespace

#define COPYPLAN_BUFFER_HOOK(symbol, upload)                                                      \
  COPYPLAN_HOOK(symbol, loader_name, copy_buffer<upload>, +no_loader,                             \
                (cl_command_queue queue, cl_mem buffer, cl_bool blocking, Size offset, Size size, \
                 void* data, cl_uint waits, const cl_event* list, cl_event* event),               \
                queue, buffer, blocking, offset, size, data, waits, list, event)
#define COPYPLAN_RECTANGLE_HOOK(symbol, upload)                                                         \
  COPYPLAN_HOOK(symbol, loader_name, copy_rectangle<upload>, +no_loader,                                \
                (cl_command_queue queue, cl_mem buffer, cl_bool blocking, const Size* origin,           \
                 const Size* host_origin, const Size* region, Size row, Size slice, Size host_row,      \
                 Size host_slice, void* data, cl_uint waits, const cl_event* list, cl_event* event),    \
                queue, buffer, blocking, origin, host_origin, region, row, slice, host_row, host_slice, \
                data, waits, list, event)
#define COPYPLAN_IMAGE_HOOK(symbol, upload)                                                            \
  COPYPLAN_HOOK(                                                                                       \
      symbol, loader_name, copy_image<upload>, +no_loader,                                             \
      (cl_command_queue queue, cl_mem image, cl_bool blocking, const Size* origin, const Size* region, \
       Size row, Size slice, void* data, cl_uint waits, const cl_event* list, cl_event* event),        \
      queue, image, blocking, origin, region, row, slice, data, waits, list, event)

COPYPLAN_BUFFER_HOOK(clEnqueueWriteBuffer, true)
COPYPLAN_BUFFER_HOOK(clEnqueueReadBuffer, false)
COPYPLAN_RECTANGLE_HOOK(clEnqueueWriteBufferRect, true)
COPYPLAN_RECTANGLE_HOOK(clEnqueueReadBufferRect, false)
COPYPLAN_IMAGE_HOOK(clEnqueueWriteImage, true)
COPYPLAN_IMAGE_HOOK(clEnqueueReadImage, false)

COPYPLAN_HOOK(clGetEventProfilingInfo, loader_name, profiling_info, +no_loader,
              (cl_event event, cl_profiling_info name, Size size, void* value, Size* written), event, name,
              size, value, written)
COPYPLAN_HOOK(clRetainContext, loader_name, retain_context, +no_loader, (cl_context context), context)
COPYPLAN_HOOK(clReleaseContext, loader_name, release_context, +no_loader, (cl_context context), context)

COPYPLAN_HOOK(clEnqueueMapBuffer, loader_name, map_buffer, static_cast<void*>(nullptr),
              (cl_command_queue queue, cl_mem buffer, cl_bool blocking, cl_map_flags flags, Size offset,
               Size size, cl_uint waits, const cl_event* list, cl_event* event, cl_int* status),
              queue, buffer, blocking, flags, offset, size, waits, list, event, status)
COPYPLAN_HOOK(clEnqueueUnmapMemObject, loader_name, unmap, +no_loader,
              (cl_command_queue queue, cl_mem memory, void* mapped, cl_uint waits, const cl_event* list,
               cl_event* event),
              queue, memory, mapped, waits, list, event)
COPYPLAN_HOOK(clSVMAlloc, loader_name, allocate_svm, static_cast<void*>(nullptr),
              (cl_context context, cl_svm_mem_flags flags, Size size, cl_uint alignment), context, flags,
              size, alignment)
COPYPLAN_HOOK(clSVMFree, loader_name, free_svm, void(), (cl_context context, void* memory), context, memory)
COPYPLAN_HOOK(clCreateBuffer, loader_name, create_buffer, cl_mem{},
              (cl_context context, cl_mem_flags flags, Size size, void* host, cl_int* status), context, flags,
              size, host, status)
COPYPLAN_HOOK(clCreateBufferWithProperties, loader_name, create_buffer_with, cl_mem{},
              (cl_context context, const cl_mem_properties* properties, cl_mem_flags flags, Size size,
               void* host, cl_int* status),
              context, properties, flags, size, host, status)

constexpr std::array all_hooks{&clEnqueueWriteBuffer_hook,
                               &clEnqueueReadBuffer_hook,
                               &clEnqueueWriteBufferRect_hook,
                               &clEnqueueReadBufferRect_hook,
                               &clEnqueueWriteImage_hook,
                               &clEnqueueReadImage_hook,
                               &clGetEventProfilingInfo_hook,
                               &clRetainContext_hook,
                               &clReleaseContext_hook,
                               &clEnqueueMapBuffer_hook,
                               &clEnqueueUnmapMemObject_hook,
                               &clSVMAlloc_hook,
                               &clSVMFree_hook,
                               &clCreateBuffer_hook,
                               &clCreateBufferWithProperties_hook};

}  // namespace opencl

HookTable opencl_hooks() { return opencl::all_hooks; }

}  // namespace copyplan::intercept
