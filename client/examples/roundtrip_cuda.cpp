// Moves pageable memory to a GPU and back, in a stream of the CUDA runtime's.
#if __has_include(<cuda_runtime_api.h>)
#include <cuda_runtime_api.h>

#include <copyplan.hpp>
#include <iostream>
#include <numeric>
#include <vector>

int main() try {
  std::vector<int> sent(16'000'000);
  std::vector<int> received(sent.size());
  std::iota(sent.begin(), sent.end(), 0);
  const std::size_t bytes = sent.size() * sizeof(int);

  void* on_device = nullptr;
  cudaStream_t stream = nullptr;
  if (cudaMalloc(&on_device, bytes) != cudaSuccess || cudaStreamCreate(&stream) != cudaSuccess) {
    std::cerr << "CUDA: " << cudaGetErrorString(cudaGetLastError()) << '\n';
    return COPYPLAN_NO_SUCH_DEVICE;
  }

  const auto mover = copyplan::Mover::for_cuda(0);
  mover.prepare();
  copyplan::Ticket upload = mover.upload_async(on_device, sent.data(), bytes, stream);
  // A kernel that is launched in the stream here sees the data.
  mover.download(received.data(), on_device, bytes, stream);
  std::cout << "uploaded by " << upload.wait().strategy << '\n';

  cudaStreamDestroy(stream);
  cudaFree(on_device);
  return sent == received ? 0 : 1;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
#endif
