// NVIDIA's runtime refuses the simulated driver, so this is as much of one as the recipes call.
#include <cuda.h>

#include <map>
#include <memory>
#include <utility>

#include "cuda_rig.hpp"

namespace {

CUresult last_error = CUDA_SUCCESS;

cudaError_t noted(CUresult result) {
  if (result != CUDA_SUCCESS) last_error = result;
  return static_cast<cudaError_t>(result);
}

CUdeviceptr address(const void* pointer) { return reinterpret_cast<CUdeviceptr>(pointer); }
CUdeviceptr* addresses(const void* pointers) {
  return static_cast<CUdeviceptr*>(const_cast<void*>(pointers));
}

}  // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): the header's are not in this style.
cudaError_t cudaSetDevice(int ordinal) {
  CUcontext context = nullptr;
  noted(cuInit(0));
  noted(cuDevicePrimaryCtxRetain(&context, ordinal));
  return noted(cuCtxSetCurrent(context));
}
cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr which, int ordinal) {
  return noted(cuDeviceGetAttribute(value, static_cast<CUdevice_attribute>(which), ordinal));
}
cudaError_t cudaGetLastError() { return static_cast<cudaError_t>(std::exchange(last_error, CUDA_SUCCESS)); }
const char* cudaGetErrorName(cudaError_t error) {
  const char* name = "an unknown error";
  cuGetErrorName(static_cast<CUresult>(error), &name);
  return name;
}

cudaError_t cudaMalloc(void** memory, size_t size) { return noted(cuMemAlloc(addresses(memory), size)); }
cudaError_t cudaMallocManaged(void** memory, size_t size, unsigned flags) {
  return noted(cuMemAllocManaged(addresses(memory), size, flags));
}
cudaError_t cudaFree(void* memory) { return noted(cuMemFree(address(memory))); }
cudaError_t cudaHostAlloc(void** memory, size_t size, unsigned flags) {
  return noted(cuMemHostAlloc(memory, size, flags));
}
cudaError_t cudaFreeHost(void* memory) { return noted(cuMemFreeHost(memory)); }
cudaError_t cudaHostRegister(void* memory, size_t size, unsigned flags) {
  return noted(cuMemHostRegister(memory, size, flags));
}
cudaError_t cudaHostUnregister(void* memory) { return noted(cuMemHostUnregister(memory)); }
cudaError_t cudaHostGetDevicePointer(void** mapped, void* memory, unsigned flags) {
  return noted(cuMemHostGetDevicePointer(addresses(mapped), memory, flags));
}
cudaError_t cudaMemPrefetchAsync(const void* memory, size_t size, cudaMemLocation to, unsigned flags,
                                 cudaStream_t stream) {
  return noted(cuMemPrefetchAsync(address(memory), size, {static_cast<CUmemLocationType>(to.type), to.id},
                                  flags, stream));
}

cudaError_t cudaMemcpyAsync(void* to, const void* from, size_t size, cudaMemcpyKind kind,
                            cudaStream_t stream) {
  return noted(kind == cudaMemcpyHostToDevice ? cuMemcpyHtoDAsync(address(to), from, size, stream)
                                              : cuMemcpyDtoHAsync(to, address(from), size, stream));
}
cudaError_t cudaMemcpy2DAsync(void* to, size_t to_pitch, const void* from, size_t from_pitch, size_t width,
                              size_t height, cudaMemcpyKind kind, cudaStream_t stream) {
  const bool up = kind == cudaMemcpyHostToDevice;
  const CUDA_MEMCPY2D shape{.srcMemoryType = up ? CU_MEMORYTYPE_HOST : CU_MEMORYTYPE_DEVICE,
                            .srcHost = from,
                            .srcDevice = address(from),
                            .srcPitch = from_pitch,
                            .dstMemoryType = up ? CU_MEMORYTYPE_DEVICE : CU_MEMORYTYPE_HOST,
                            .dstHost = to,
                            .dstDevice = address(to),
                            .dstPitch = to_pitch,
                            .WidthInBytes = width,
                            .Height = height};
  return noted(cuMemcpy2DAsync(&shape, stream));
}
cudaError_t cudaMemcpyBatchAsync(void* const* to, const void* const* from, const size_t* sizes, size_t count,
                                 cudaMemcpyAttributes* attributes, size_t* starts, size_t groups,
                                 cudaStream_t stream) {
  CUmemcpyAttributes order{static_cast<CUmemcpySrcAccessOrder>(attributes->srcAccessOrder)};
  return noted(cuMemcpyBatchAsync(addresses(to), addresses(from), const_cast<size_t*>(sizes), count, &order,
                                  starts, groups, stream));
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned flags) {
  return noted(cuStreamCreate(stream, flags));
}
cudaError_t cudaStreamDestroy(cudaStream_t stream) { return noted(cuStreamDestroy(stream)); }
cudaError_t cudaStreamSynchronize(cudaStream_t stream) { return noted(cuStreamSynchronize(stream)); }
cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned flags) {
  return noted(cuStreamWaitEvent(stream, event, flags));
}
cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned flags) {
  return noted(cuEventCreate(event, flags));
}
cudaError_t cudaEventDestroy(cudaEvent_t event) { return noted(cuEventDestroy(event)); }
cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
  return noted(cuEventRecord(event, stream));
}
cudaError_t cudaEventSynchronize(cudaEvent_t event) { return noted(cuEventSynchronize(event)); }
// NOLINTEND(readability-inconsistent-declaration-parameter-name)

namespace recipes {
namespace {

KernelSetting launch_setting;
void* launch_seen;

struct Launch {
  unsigned char* data;
  size_t size;
  KernelSetting setting;
};

// Launches on two streams may run at once, so the application's stream has room of its own.
unsigned char* scratch_for(cudaStream_t on) {
  static std::map<bool, void*> room;
  void*& scratch = room[on == stream];
  if (scratch == nullptr) cudaHostAlloc(&scratch, 2 * bytes + 4096, cudaHostAllocDefault);
  return static_cast<unsigned char*>(scratch);
}

void transform(void* owned) {
  const std::unique_ptr<Launch> work{static_cast<Launch*>(owned)};
  for (size_t at = 0; at < work->size; ++at)
    work->data[at] = kernel_result(work->data[at], work->setting.keep, work->setting.salt);
}

}  // namespace

void load_kernel_setting(const KernelSetting& setting, void* seen) {
  launch_setting = setting;
  launch_seen = seen;
}

// The CPU cannot touch the simulated device's memory, so the data takes a detour, in the stream's order.
void launch(unsigned /*blocks*/, unsigned /*threads*/, size_t /*shared*/, cudaStream_t on, void* memory,
            size_t first, size_t n) {
  const CUdeviceptr data = address(memory) + first * launch_setting.stride;
  const size_t size = n * launch_setting.stride;
  unsigned char* const scratch = scratch_for(on);
  noted(cuMemcpyAsync(address(scratch), data, size, on));
  if (launch_setting.witnesses) noted(cuMemcpyAsync(address(launch_seen), address(scratch), size, on));
  noted(cuLaunchHostFunc(on, transform, new Launch{scratch, size, launch_setting}));
  noted(cuMemcpyAsync(data, address(scratch), size, on));
}

}  // namespace recipes
