// The runtime's copy calls, as they reach the driver. It needs a GPU, and exits with 77 if there is none.
#include <cuda_runtime_api.h>

#include "steps.hpp"

using namespace copyplan::test;

namespace {

constexpr std::size_t size = std::size_t{4} << 20;

using Copy = std::function<int(void* to, const void* from, cudaMemcpyKind kind)>;

void round_trip(const std::string& label, const Copy& copy) {
  void* device = nullptr;
  cudaMalloc(&device, size);
  cudaMemset(device, 0, size);
  cudaDeviceSynchronize();
  Block host = pattern(size);
  step(label, "up", [&] { return copy(device, host.data(), cudaMemcpyHostToDevice); });
  host = pattern(size);
  cudaDeviceSynchronize();
  step(label, "down", [&] { return copy(host.data(), device, cudaMemcpyDeviceToHost); });
  show(label, host);
}

}  // namespace

int main() {
  if (cudaFree(nullptr) != cudaSuccess) return 77;
  for (int round = 0; round < 2; ++round) {
    cudaStream_t stream = nullptr;
    cudaStreamCreate(&stream);
    round_trip("stated", [](void* to, const void* from, cudaMemcpyKind kind) {
      return cudaMemcpy(to, from, size, kind);
    });
    round_trip("inferred", [&](void* to, const void* from, cudaMemcpyKind /*kind*/) {
      return cudaMemcpyAsync(to, from, size, cudaMemcpyDefault, stream);
    });
    round_trip("2D", [](void* to, const void* from, cudaMemcpyKind kind) {
      return cudaMemcpy2D(to, 4096, from, 4096, 3001, 1000, kind);
    });
    round_trip("2D, asynchronous", [&](void* to, const void* from, cudaMemcpyKind kind) {
      return cudaMemcpy2DAsync(to, 4096, from, 4096, 3001, 1000, kind, stream);
    });
    cudaDeviceReset();
  }
  return surprises == 0 ? 0 : 1;
}
