#include "planner/explain/recipes.hpp"

namespace copyplan {

constexpr auto cuda_buffers = std::to_array<BufferRecipe>({
    {"registered", "cudaHostRegister({host}, {span}, cudaHostRegisterDefault);",
     "cudaHostUnregister({host});", "cudaHostRegister({host}, {span}, cudaHostRegisterMapped);"},
    {"pinned", "cudaHostAlloc(&{host}, {span}, cudaHostAllocDefault);", "cudaFreeHost({host});",
     "cudaHostAlloc(&{host}, {span}, cudaHostAllocMapped);"},
    {"write_combined", "cudaHostAlloc(&{host}, {span}, cudaHostAllocWriteCombined);",
     "cudaFreeHost({host});"},
    {"managed", "cudaMallocManaged(&host, bytes, cudaMemAttachGlobal);", "cudaFree(host);"},
});

constexpr auto cuda_transfers = std::to_array<TransferRecipe>({
    {"copy", "cudaMemcpyAsync({to}, {from}, {bytes}, cudaMemcpy{From}To{To}, {stream});"},
    {"pageable/zero_copy", "kernel<<<grid, block, 0, stream>>>(host);"},
    {.strategies = "zero_copy",
     .upload = "kernel<<<grid, block, 0, stream>>>(mapped);",
     .once = "void* mapped;\ncudaHostGetDevicePointer(&mapped, host, 0);"},
    {"on_demand", "kernel<<<grid, block, 0, stream>>>(host);"},
    {.strategies = "prefetch",
     .upload = "cudaMemPrefetchAsync(host, bytes, on_device, 0, stream);  // CUDA 12: (host, bytes, ordinal, "
               "stream)\n"
               "kernel<<<grid, block, 0, stream>>>(host);\n"
               "cudaMemPrefetchAsync(host, bytes, on_host, 0, stream);  "
               "// CUDA 12: (host, bytes, cudaCpuDeviceId, stream)",
     .once = "struct cudaMemLocation on_device = {{cudaMemLocationTypeDevice, ordinal}};\n"
             "struct cudaMemLocation on_host = {{cudaMemLocationTypeHost, 0}};"},
    {"rect",
     "cudaMemcpy2DAsync({device}, device_pitch, {host}, pitch, width, {count}, cudaMemcpyHostToDevice, "
     "{stream});",
     "cudaMemcpy2DAsync({host}, pitch, {device}, device_pitch, width, {count}, cudaMemcpyDeviceToHost, "
     "{stream});"},
    {"loop",
     "for (size_t k = {first}; k < {end}; ++k)\n"
     "  cudaMemcpyAsync({to_side}_pieces[k], {from_side}_pieces[k], sizes[k], cudaMemcpy{From}To{To}, "
     "{stream});"},
    {.strategies = "batch",
     .upload = "cudaMemcpyBatchAsync({to_side}_pieces{skip}, {from_side}_pieces{skip}, sizes{skip}, {count}, "
               "&in_order, &from_start, 1, {stream});",
     .once = "// The batched call refuses the NULL stream.\n"
             "struct cudaMemcpyAttributes in_order = {{cudaMemcpySrcAccessOrderStream}};\n"
             "size_t from_start = 0;"},
});

constexpr ApiRecipes cuda_recipes{
    .copy_call = "cudaMemcpy",
    .rect_call = "cudaMemcpy2D",
    .async_suffix = "Async",
    .register_call = "cudaHostRegister",
    .pin_call = "cudaHostAlloc",
    .create_mover = "copyplan_mover_create_cuda(NULL, ordinal, &mover);",
    .launch = "kernel<<<grid, block, 0, {stream}>>>({data});",
    .spin = "cudaStreamSynchronize({stream});",
    .block = "cudaEventRecord(done, {stream});\ncudaEventSynchronize(done);",
    .for_block = {"cudaEvent_t done;\n"
                  "cudaEventCreateWithFlags(&done, cudaEventBlockingSync | cudaEventDisableTiming);",
                  "cudaEventDestroy(done);"},
    .overlap =
        {.stream = {"cudaStream_t {stream};\ncudaStreamCreateWithFlags(&{stream}, cudaStreamNonBlocking);",
                    "cudaStreamDestroy({stream});"},
         .events = {"cudaEvent_t ready[chunks];\n"
                    "for (size_t i = 0; i < chunks; ++i) cudaEventCreateWithFlags(&ready[i], "
                    "cudaEventDisableTiming);",
                    "for (size_t i = 0; i < chunks; ++i) cudaEventDestroy(ready[i]);"},
         .signal = "cudaEventRecord(ready[i], {stream});",
         .await = "cudaStreamWaitEvent({stream}, ready[i], 0);",
         .launch_on_chunk = "kernel<<<grid, block, 0, stream>>>(device, first, n);"},
    .buffers = cuda_buffers,
    .transfers = cuda_transfers};

}  // namespace copyplan
