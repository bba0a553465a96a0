#include "planner/explain/recipes.hpp"

namespace copyplan {

constexpr std::string_view release_backing =
    "clEnqueueUnmapMemObject(queue, backing{suffix}, {host}, 0, NULL, NULL);\n"
    "clFinish(queue);\nclReleaseMemObject(backing{suffix});";

// A copy goes from the mapped pointer, and never from the backing buffer: NVIDIA's driver would read its own
// copy of that, which the host's writes do not reach.
constexpr auto opencl_buffers = std::to_array<BufferRecipe>({
    {"registered",
     "cl_mem backing{suffix} = clCreateBuffer(context, CL_MEM_USE_HOST_PTR, {span}, {host}, NULL);\n"
     "clEnqueueMapBuffer(queue, backing{suffix}, CL_TRUE, CL_MAP_READ, 0, {span}, 0, NULL, NULL, NULL);",
     release_backing,
     "cl_mem backing = clCreateBuffer(context, CL_MEM_USE_HOST_PTR, bytes, host, NULL);\n"
     "host = clEnqueueMapBuffer(queue, backing, CL_TRUE, {access}, 0, bytes, 0, NULL, NULL, NULL);"},
    {"pinned",
     "cl_mem backing{suffix} = clCreateBuffer(context, CL_MEM_ALLOC_HOST_PTR, {span}, NULL, NULL);\n"
     "{host} = clEnqueueMapBuffer(queue, backing{suffix}, CL_TRUE, CL_MAP_WRITE_INVALIDATE_REGION, 0, "
     "{span}, "
     "0, NULL, NULL, NULL);",
     release_backing,
     "cl_mem backing = clCreateBuffer(context, CL_MEM_ALLOC_HOST_PTR, bytes, NULL, NULL);\n"
     "host = clEnqueueMapBuffer(queue, backing, CL_TRUE, {access}, 0, bytes, 0, NULL, NULL, NULL);"},
    {"svm",
     "host = clSVMAlloc(context, CL_MEM_READ_WRITE, bytes, 0);\n"
     "clEnqueueSVMMap(queue, CL_TRUE, {access}, host, bytes, 0, NULL, NULL);",
     "clEnqueueSVMUnmap(queue, host, 0, NULL, NULL);\nclFinish(queue);\nclSVMFree(context, host);"},
});

constexpr std::string_view plain_opencl_copy =
    "clEnqueue{Verb}Buffer({stream}, {device}, CL_FALSE, 0, {bytes}, {host}, 0, NULL, NULL);";

constexpr auto opencl_transfers = std::to_array<TransferRecipe>({
    {.strategies = "pageable/copy",
     .upload = plain_opencl_copy,
     .download = "clEnqueueReadBuffer({stream}, {device}, CL_TRUE, 0, {bytes}, {host}, 0, NULL, NULL);",
     .download_blocks = true},
    {"copy", plain_opencl_copy},
    {.strategies = "svm/map",
     .upload = "{refill}clEnqueueSVMUnmap(queue, host, 0, NULL, NULL);\n"
               "clSetKernelArgSVMPointer(kernel, 0, host);\n"
               "clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &items, NULL, 0, NULL, NULL);\n"
               "clEnqueueSVMMap(queue, CL_TRUE, {access}, host, bytes, 0, NULL, NULL);",
     .upload_blocks = true},
    {"map",
     "void* to = clEnqueueMapBuffer({stream}, {device}, CL_TRUE, CL_MAP_WRITE_INVALIDATE_REGION, 0, {bytes}, "
     "0, NULL, NULL, NULL);\n"
     "memcpy(to, {host}, {bytes});\nclEnqueueUnmapMemObject({stream}, {device}, to, 0, NULL, NULL);",
     "void* from = clEnqueueMapBuffer({stream}, {device}, CL_TRUE, CL_MAP_READ, 0, {bytes}, 0, NULL, NULL, "
     "NULL);\n"
     "memcpy({host}, from, {bytes});\nclEnqueueUnmapMemObject({stream}, {device}, from, 0, NULL, NULL);"},
    {"pageable/zero_copy",
     "clSetKernelArgSVMPointer(kernel, 0, host);\n"
     "clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &items, NULL, 0, NULL, NULL);"},
    {.strategies = "zero_copy",
     .upload = "{refill}clEnqueueUnmapMemObject(queue, backing, host, 0, NULL, NULL);\n"
               "clSetKernelArg(kernel, 0, sizeof(cl_mem), &backing);\n"
               "clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &items, NULL, 0, NULL, NULL);\n"
               "host = clEnqueueMapBuffer(queue, backing, CL_TRUE, {access}, 0, bytes, 0, NULL, NULL, NULL);",
     .upload_blocks = true},
    {.strategies = "rect",
     .upload =
         "region[1] = {count};\n"
         "clEnqueue{Verb}BufferRect({stream}, {device}, CL_FALSE, origin, origin, region, device_pitch, 0, "
         "pitch, 0, {host}, 0, NULL, NULL);",
     .once = "size_t origin[3] = {{0, 0, 0}}, region[3] = {{width, 0, 1}};"},
    {"loop",
     "for (size_t k = {first}; k < {end}; ++k)\n"
     "  clEnqueue{Verb}Buffer({stream}, {device}, CL_FALSE, offsets[k], sizes[k], host_pieces[k], 0, NULL, "
     "NULL);"},
});

constexpr ApiRecipes opencl_recipes{
    .copy_call = "clEnqueue{Verb}Buffer",
    .rect_call = "clEnqueue{Verb}BufferRect",
    .register_verb = "wrap and map",
    .register_call = "CL_MEM_USE_HOST_PTR",
    .pin_call = "CL_MEM_ALLOC_HOST_PTR",
    .create_mover = "copyplan_mover_create_for_queue(NULL, queue, &mover);",
    .launch =
        "clSetKernelArg(kernel, 0, sizeof(cl_mem), &{data});\n"
        "clEnqueueNDRangeKernel({stream}, kernel, 1, NULL, &items, NULL, 0, NULL, NULL);",
    .spin = "clFinish({stream});",
    .block =
        "clEnqueueMarkerWithWaitList({stream}, 0, NULL, &done);\n"
        "clFlush({stream});\n"
        "for (unsigned slept = 0;; slept += slept / 8 + 1) {{  // Some drivers spin in every wait.\n"
        "  cl_int state = CL_COMPLETE;\n"
        "  clGetEventInfo(done, CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof state, &state, NULL);\n"
        "  if (state <= CL_COMPLETE) break;\n"
        "  usleep(slept / 8 + 1);\n"
        "}}\n"
        "clWaitForEvents(1, &done);\nclReleaseEvent(done);",
    .for_block = {"cl_event done;"},
    .kernels_need_own_wrapper = true,
    .overlap =
        {.stream = {"cl_command_queue {stream} = clCreateCommandQueueWithProperties(context, device_id, "
                    "NULL, NULL);",
                    "clReleaseCommandQueue({stream});"},
         .events = {"cl_event ready[chunks];"},
         .signal = "clEnqueueMarkerWithWaitList({stream}, 0, NULL, &ready[i]);\nclFlush({stream});",
         .await = "clEnqueueBarrierWithWaitList({stream}, 1, &ready[i], NULL);\nclReleaseEvent(ready[i]);",
         .submit = "clFlush({stream});",
         .chunk_remark = "// Two queues must not use one buffer at once, so chunk i has its own, parts[i].",
         .launch_on_chunk = "clSetKernelArg(kernel, 0, sizeof(cl_mem), &parts[i]);\n"
                            "clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &n, NULL, 0, NULL, NULL);",
         .buffer_per_chunk = true},
    .buffers = opencl_buffers,
    .transfers = opencl_transfers};

}  // namespace copyplan
