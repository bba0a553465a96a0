// Moves pageable memory to an OpenCL buffer and back.
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>

#include <copyplan.hpp>
#include <iostream>
#include <numeric>
#include <vector>

int main() try {
  cl_platform_id platform = nullptr;
  cl_device_id device = nullptr;
  if (clGetPlatformIDs(1, &platform, nullptr) != CL_SUCCESS ||
      clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, nullptr) != CL_SUCCESS) {
    std::cerr << "there is no OpenCL device\n";
    return COPYPLAN_NO_SUCH_DEVICE;
  }
  std::vector<int> sent(4'000'000);
  std::vector<int> received(sent.size());
  std::iota(sent.begin(), sent.end(), 0);
  const std::size_t bytes = sent.size() * sizeof(int);

  cl_context context = clCreateContext(nullptr, 1, &device, nullptr, nullptr, nullptr);
  cl_command_queue queue = clCreateCommandQueue(context, device, 0, nullptr);
  cl_mem buffer = clCreateBuffer(context, CL_MEM_READ_WRITE, bytes, nullptr, nullptr);

  const auto mover = copyplan::Mover::for_queue(queue);
  const copyplan::Outcome outcome = mover.upload(buffer, sent.data(), bytes, queue);
  mover.download(received.data(), buffer, bytes, queue);
  std::cout << "uploaded by " << outcome.strategy << '\n';
  if (outcome.fallback != COPYPLAN_FALLBACK_NONE)
    std::cout << "because " << mover.explain(outcome.fallback) << '\n';

  clReleaseMemObject(buffer);
  clReleaseCommandQueue(queue);
  clReleaseContext(context);
  return sent == received ? 0 : 1;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
