#pragma once

#define CL_TARGET_OPENCL_VERSION 200
#include <CL/cl.h>

#include "rig.hpp"

// The names that an OpenCL recipe takes for granted.
namespace recipes {

inline cl_device_id device_id;
inline cl_context context;
inline cl_command_queue queue;
inline cl_kernel kernel;
inline cl_mem device;
inline cl_mem device2;
inline cl_mem other_data;
inline cl_mem parts[most_chunks];  // NOLINT(modernize-avoid-c-arrays): the recipes are C.
inline cl_mem backing;             // Of pinned memory that the application has already.

cl_int note_status(const char* call, cl_int status);

}  // namespace recipes

// OpenCL keeps no last error, and the recipes leave out all error handling.
#define NOTED(call, ...) recipes::note_status(#call, (call)(__VA_ARGS__))
#define clSetKernelArg(...) NOTED(clSetKernelArg, __VA_ARGS__)
#define clSetKernelArgSVMPointer(...) NOTED(clSetKernelArgSVMPointer, __VA_ARGS__)
#define clEnqueueNDRangeKernel(...) NOTED(clEnqueueNDRangeKernel, __VA_ARGS__)
#define clEnqueueReadBuffer(...) NOTED(clEnqueueReadBuffer, __VA_ARGS__)
#define clEnqueueWriteBuffer(...) NOTED(clEnqueueWriteBuffer, __VA_ARGS__)
#define clEnqueueReadBufferRect(...) NOTED(clEnqueueReadBufferRect, __VA_ARGS__)
#define clEnqueueWriteBufferRect(...) NOTED(clEnqueueWriteBufferRect, __VA_ARGS__)
#define clEnqueueUnmapMemObject(...) NOTED(clEnqueueUnmapMemObject, __VA_ARGS__)
#define clEnqueueSVMMap(...) NOTED(clEnqueueSVMMap, __VA_ARGS__)
#define clEnqueueSVMUnmap(...) NOTED(clEnqueueSVMUnmap, __VA_ARGS__)
#define clEnqueueMarkerWithWaitList(...) NOTED(clEnqueueMarkerWithWaitList, __VA_ARGS__)
#define clEnqueueBarrierWithWaitList(...) NOTED(clEnqueueBarrierWithWaitList, __VA_ARGS__)
#define clFinish(...) NOTED(clFinish, __VA_ARGS__)
