#pragma once

#include "intercept/opencl/commands.hpp"

// A map is a download, unless it discards the contents. The unmap of one that may have been written is an
// upload. Neither moves a buffer that stays in host memory.
namespace copyplan::intercept::opencl {

void* map_buffer(decltype(&clEnqueueMapBuffer) real, cl_command_queue queue, cl_mem buffer, cl_bool blocking,
                 cl_map_flags flags, Size offset, Size size, cl_uint waits, const cl_event* list,
                 cl_event* event, cl_int* status);
void* map_image(decltype(&clEnqueueMapImage) real, cl_command_queue queue, cl_mem image, cl_bool blocking,
                cl_map_flags flags, const Size* origin, const Size* region, Size* row, Size* slice,
                cl_uint waits, const cl_event* list, cl_event* event, cl_int* status);
cl_int map_svm(decltype(&clEnqueueSVMMap) real, cl_command_queue queue, cl_bool blocking, cl_map_flags flags,
               void* data, Size size, cl_uint waits, const cl_event* list, cl_event* event);

cl_int unmap(decltype(&clEnqueueUnmapMemObject) real, cl_command_queue queue, cl_mem memory, void* mapped,
             cl_uint waits, const cl_event* list, cl_event* event);
cl_int unmap_svm(decltype(&clEnqueueSVMUnmap) real, cl_command_queue queue, void* mapped, cl_uint waits,
                 const cl_event* list, cl_event* event);

}  // namespace copyplan::intercept::opencl
