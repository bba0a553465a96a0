#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>

namespace app {

template <int size>
[[gnu::noinline]] int send(cl_command_queue queue, cl_mem buffer) {
  static const char data[size] = {};
  return 2 * clEnqueueWriteBuffer(queue, buffer, CL_TRUE, 0, size, data, 0, nullptr, nullptr);  // native
}

}  // namespace app

int main() {
  cl_platform_id platform = nullptr;
  cl_device_id device = nullptr;
  clGetPlatformIDs(1, &platform, nullptr);
  clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, nullptr);
  cl_context context = clCreateContext(nullptr, 1, &device, nullptr, nullptr, nullptr);
  cl_command_queue queue = clCreateCommandQueue(context, device, 0, nullptr);
  cl_mem buffer = clCreateBuffer(context, CL_MEM_READ_WRITE, 64, nullptr, nullptr);
  int failures = 0;
  for (int round = 0; round < 10; ++round) failures += app::send<64>(queue, buffer);
  return failures;
}
