#include "explain/recipes.hpp"

namespace copyplan {

constexpr auto opencl_buffers = std::to_array<BufferRecipe>({
    {"registered",
     "backing = clCreateBuffer(context, CL_MEM_READ_WRITE | CL_MEM_USE_HOST_PTR, {span}, host, &error);",
     "clReleaseMemObject(backing);"},
    {"pinned",
     "backing = clCreateBuffer(context, CL_MEM_READ_WRITE | CL_MEM_ALLOC_HOST_PTR, {span}, NULL, &error);\n"
     "host = clEnqueueMapBuffer(queue, backing, CL_TRUE, CL_MAP_READ | CL_MAP_WRITE, 0, {span}, "
     "0, NULL, NULL, &error);",
     "clEnqueueUnmapMemObject(queue, backing, host, 0, NULL, NULL);\nclReleaseMemObject(backing);"},
    {"svm",
     "host = clSVMAlloc(context, CL_MEM_READ_WRITE, bytes, 0);\n"
     "clEnqueueSVMMap(queue, CL_TRUE, CL_MAP_READ | CL_MAP_WRITE, host, bytes, 0, NULL, NULL);",
     "clSVMFree(context, host);"},
});

constexpr auto opencl_transfers = std::to_array<TransferRecipe>({
    {"registered/copy", "clEnqueueCopyBuffer(queue, backing, device, 0, 0, bytes, 0, NULL, NULL);",
     "clEnqueueCopyBuffer(queue, device, backing, 0, 0, bytes, 0, NULL, NULL);"},
    {"copy", "clEnqueue{Verb}Buffer(queue, device, CL_FALSE, 0, bytes, host, 0, NULL, NULL);"},
    {"svm/map",
     "clEnqueueSVMUnmap(queue, host, 0, NULL, NULL);\n"
     "clSetKernelArgSVMPointer(kernel, 0, host);\n"
     "clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &items, NULL, 0, NULL, NULL);\n"
     "clEnqueueSVMMap(queue, CL_FALSE, CL_MAP_READ | CL_MAP_WRITE, host, bytes, 0, NULL, NULL);"},
    {"map",
     "to = clEnqueueMapBuffer(queue, device, CL_TRUE, CL_MAP_WRITE_INVALIDATE_REGION, 0, bytes, "
     "0, NULL, NULL, &error);\n"
     "memcpy(to, host, bytes);\nclEnqueueUnmapMemObject(queue, device, to, 0, NULL, NULL);",
     "from = clEnqueueMapBuffer(queue, device, CL_TRUE, CL_MAP_READ, 0, bytes, 0, NULL, NULL, &error);\n"
     "memcpy(host, from, bytes);\nclEnqueueUnmapMemObject(queue, device, from, 0, NULL, NULL);"},
    {"pageable/zero_copy",
     "clSetKernelArgSVMPointer(kernel, 0, host);\n"
     "clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &items, NULL, 0, NULL, NULL);"},
    {"zero_copy",
     "clEnqueueUnmapMemObject(queue, backing, host, 0, NULL, NULL);  // if it is mapped\n"
     "clSetKernelArg(kernel, 0, sizeof backing, &backing);\n"
     "clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &items, NULL, 0, NULL, NULL);\n"
     "host = clEnqueueMapBuffer(queue, backing, CL_FALSE, CL_MAP_READ | CL_MAP_WRITE, 0, bytes, "
     "0, NULL, NULL, &error);"},
    {"rect",
     "clEnqueue{Verb}BufferRect(queue, device, CL_FALSE, origin, origin, region, device_pitch, 0, "
     "pitch, 0, host, 0, NULL, NULL);"},
    {"loop",
     "for (i = 0; i < count; ++i) "
     "clEnqueue{Verb}Buffer(queue, device, CL_FALSE, offsets[i], sizes[i], host[i], 0, NULL, NULL);"},
});

constexpr ApiRecipes opencl_recipes{
    .copy_call = "clEnqueue{Verb}Buffer",
    .rect_call = "clEnqueue{Verb}BufferRect",
    .registered_copy_call = "clEnqueueCopyBuffer",
    .register_verb = "wrap",
    .register_call = "CL_MEM_USE_HOST_PTR",
    .pin_call = "CL_MEM_ALLOC_HOST_PTR",
    .create_mover = "copyplan_mover_create_for_queue(client, queue, &mover);",
    .spin = "clFinish(queue);",
    .block =
        "clEnqueueMarkerWithWaitList(queue, 0, NULL, &done);\n"
        "clSetEventCallback(done, CL_COMPLETE, wake, &waiter);  // then clFlush, and sleep until woken",
    .buffers = opencl_buffers,
    .transfers = opencl_transfers};

}  // namespace copyplan
