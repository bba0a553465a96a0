#pragma once

#include <cuda_runtime_api.h>

#include "rig.hpp"

// The names that a CUDA recipe takes for granted.
namespace recipes {

constexpr int ordinal = 0;
constexpr unsigned grid = 64;
constexpr unsigned block = 256;
inline cudaStream_t stream;
inline void* device;
inline void* device2;
inline void* other_data;
inline void* device_pieces[most_items];  // NOLINT(modernize-avoid-c-arrays): the recipes are C.

// For the launches from now on. The device is idle.
void load_kernel_setting(const KernelSetting& setting, void* seen);

#ifdef __CUDACC__
__device__ KernelSetting kernel_setting;
__device__ unsigned char* kernel_seen;

__global__ void kernel(void* memory, size_t first = 0, size_t n = most_items) {
  auto* const data = static_cast<unsigned char*>(memory);
  const KernelSetting setting = kernel_setting;
  for (size_t at = first * setting.stride + blockIdx.x * block + threadIdx.x;
       at < (first + n) * setting.stride; at += grid * block) {
    if (setting.witnesses) kernel_seen[at] = data[at];
    data[at] = data[at] * setting.keep + setting.salt;
  }
}

// NOLINTNEXTLINE(misc-definitions-in-headers): one file is compiled by nvcc.
void load_kernel_setting(const KernelSetting& setting, void* seen) {
  cudaMemcpyToSymbol(kernel_setting, &setting, sizeof setting);
  cudaMemcpyToSymbol(kernel_seen, &seen, sizeof seen);
  cudaDeviceSynchronize();
}
#else
// The same kernel on the simulated driver.
void launch(unsigned blocks, unsigned threads, size_t shared, cudaStream_t on, void* memory, size_t first = 0,
            size_t n = most_items);
#endif

}  // namespace recipes
