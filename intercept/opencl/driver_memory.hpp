#pragma once

#include <cstddef>

#include "intercept/opencl/declarations.hpp"

// Host memory that the driver knows of: mapped, shared with a device, or behind a buffer. OpenCL has no
// question for that, so the hooks keep track.
namespace copyplan::intercept::opencl {

bool touches_driver_memory(const void* data, std::size_t size);

// Each makes the real call.
void* map_buffer(decltype(&clEnqueueMapBuffer) real, cl_command_queue queue, cl_mem buffer, cl_bool blocking,
                 cl_map_flags flags, std::size_t offset, std::size_t size, cl_uint waits,
                 const cl_event* list, cl_event* event, cl_int* status);
cl_int unmap(decltype(&clEnqueueUnmapMemObject) real, cl_command_queue queue, cl_mem memory, void* mapped,
             cl_uint waits, const cl_event* list, cl_event* event);
void* allocate_svm(decltype(&clSVMAlloc) real, cl_context context, cl_svm_mem_flags flags, std::size_t size,
                   cl_uint alignment);
void free_svm(decltype(&clSVMFree) real, cl_context context, void* memory);
cl_mem create_buffer(decltype(&clCreateBuffer) real, cl_context context, cl_mem_flags flags, std::size_t size,
                     void* host, cl_int* status);
cl_mem create_buffer_with(decltype(&clCreateBufferWithProperties) real, cl_context context,
                          const cl_mem_properties* properties, cl_mem_flags flags, std::size_t size,
                          void* host, cl_int* status);

}  // namespace copyplan::intercept::opencl
