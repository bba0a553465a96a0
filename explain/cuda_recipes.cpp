#include "explain/recipes.hpp"

namespace copyplan {

constexpr auto cuda_buffers = std::to_array<BufferRecipe>({
    {"registered", "cudaHostRegister(host, {span}, cudaHostRegisterDefault);", "cudaHostUnregister(host);",
     "cudaHostRegister(host, {span}, cudaHostRegisterMapped);"},
    {"pinned", "cudaHostAlloc(&host, {span}, cudaHostAllocDefault);", "cudaFreeHost(host);",
     "cudaHostAlloc(&host, {span}, cudaHostAllocMapped);"},
    {"write_combined", "cudaHostAlloc(&host, {span}, cudaHostAllocWriteCombined);", "cudaFreeHost(host);"},
    {"managed", "cudaMallocManaged(&host, bytes, cudaMemAttachGlobal);", "cudaFree(host);"},
});

constexpr auto cuda_transfers = std::to_array<TransferRecipe>({
    {"copy", "cudaMemcpyAsync({to}, {from}, bytes, cudaMemcpy{From}To{To}, stream);"},
    {"pageable/zero_copy", "kernel<<<grid, block, 0, stream>>>(host);"},
    {"zero_copy", "cudaHostGetDevicePointer(&mapped, host, 0);\nkernel<<<grid, block, 0, stream>>>(mapped);"},
    {"on_demand", "kernel<<<grid, block, 0, stream>>>(host);"},
    {"prefetch",
     "cudaMemPrefetchAsync(host, bytes, on_device, 0, stream);  // CUDA 12: (host, bytes, ordinal, stream)\n"
     "kernel<<<grid, block, 0, stream>>>(host);",
     "kernel<<<grid, block, 0, stream>>>(host);\n"
     "cudaMemPrefetchAsync(host, bytes, on_host, 0, stream);  "
     "// CUDA 12: (host, bytes, cudaCpuDeviceId, stream)"},
    {"rect",
     "cudaMemcpy2DAsync(device, device_pitch, host, pitch, width, height, cudaMemcpyHostToDevice, stream);",
     "cudaMemcpy2DAsync(host, pitch, device, device_pitch, width, height, cudaMemcpyDeviceToHost, stream);"},
    {"loop",
     "for (i = 0; i < count; ++i) "
     "cudaMemcpyAsync({to}[i], {from}[i], sizes[i], cudaMemcpy{From}To{To}, stream);"},
    {"batch",
     "cudaMemcpyBatchAsync({to}, {from}, sizes, count, &attributes, &first, 1, stream);  "
     "// not the NULL stream"},
});

constexpr ApiRecipes cuda_recipes{
    .copy_call = "cudaMemcpy",
    .rect_call = "cudaMemcpy2D",
    .async_suffix = "Async",
    .register_call = "cudaHostRegister",
    .pin_call = "cudaHostAlloc",
    .create_mover = "copyplan_mover_create_cuda(client, ordinal, &mover);",
    .spin = "cudaStreamSynchronize(stream);",
    .block =
        "cudaEventRecord(done, stream);  // created with cudaEventBlockingSync\ncudaEventSynchronize(done);",
    .buffers = cuda_buffers,
    .transfers = cuda_transfers};

}  // namespace copyplan
