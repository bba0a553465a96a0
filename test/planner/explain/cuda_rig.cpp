#include "cuda_rig.hpp"

#include <initializer_list>

namespace recipes {
namespace {

void* seen;

void* memory_of(Buffer buffer) {
  return buffer == Buffer::first ? device : buffer == Buffer::second ? device2 : seen;
}

}  // namespace

bool open_device(size_t capacity) {
  if (cudaSetDevice(ordinal) != cudaSuccess) return false;
  cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking);
  for (void** buffer : {&device, &device2, &other_data, &seen}) cudaMalloc(buffer, capacity);
  return true;
}

void begin_recipe() {}

bool kernels_reach_system_memory() {
  int reaches = 0;
  cudaDeviceGetAttribute(&reaches, cudaDevAttrPageableMemoryAccess, ordinal);
  return reaches != 0;
}

bool has_buffer_per_chunk() { return false; }

void write_device(Buffer buffer, const unsigned char* data, size_t stride, size_t /*chunks*/) {
  for (size_t k = 0; k < items; ++k) device_pieces[k] = static_cast<char*>(device) + offsets[k];
  cudaMemcpyAsync(memory_of(buffer), data, items * stride, cudaMemcpyHostToDevice, stream);
  cudaStreamSynchronize(stream);
}

void read_device(Buffer buffer, unsigned char* data, size_t stride, size_t /*chunks*/) {
  cudaMemcpyAsync(data, memory_of(buffer), items * stride, cudaMemcpyDeviceToHost, stream);
  cudaStreamSynchronize(stream);
}

void set_kernel(const KernelSetting& setting) { load_kernel_setting(setting, seen); }

void* allocate_pinned(Buffer /*buffer*/, size_t size) {
  void* memory = nullptr;
  cudaHostAlloc(&memory, size, cudaHostAllocDefault);
  return memory;
}

void free_pinned(Buffer /*buffer*/, void* memory) { cudaFreeHost(memory); }

const char* take_error() {
  const cudaError_t error = cudaGetLastError();
  return error == cudaSuccess ? nullptr : cudaGetErrorName(error);
}

}  // namespace recipes
