#pragma once

#define CL_TARGET_OPENCL_VERSION 300
#define CL_USE_DEPRECATED_OPENCL_1_2_APIS
#include <CL/cl.h>

#include <array>
#include <chrono>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <thread>
#include <vector>

// What a plain OpenCL program needs. It knows nothing of copyplan.
namespace rig {

using Data = std::vector<unsigned char>;
using Triple = std::array<std::size_t, 3>;

inline constexpr std::size_t mib = std::size_t{1} << 20;

inline void require(bool holds, const char* what, const char* file, int line) {
  if (holds) return;
  std::fflush(stdout);
  std::fprintf(stderr, "%s:%d: not so: %s\n", file, line, what);
  std::_Exit(1);
}
#define REQUIRE(...) rig::require((__VA_ARGS__), #__VA_ARGS__, __FILE__, __LINE__)
#define SUCCEEDS(...) REQUIRE((__VA_ARGS__) == CL_SUCCESS)

// New bytes each time.
inline Data noise(std::size_t size) {
  thread_local std::uint64_t state = reinterpret_cast<std::uintptr_t>(&state);
  Data data(size);
  unsigned char* const bytes = data.data();
  for (std::size_t at = 0; at + 8 <= size; at += 8) {
    state = state * 6364136223846793005U + 1442695040888963407U;
    std::memcpy(bytes + at, &state, 8);
  }
  return data;
}

// A GPU if there is one.
inline cl_device_id best_device() {
  std::array<cl_platform_id, 16> platforms{};
  cl_uint count = 0;
  SUCCEEDS(clGetPlatformIDs(platforms.size(), platforms.data(), &count));
  cl_device_id device = nullptr;
  for (const cl_device_type type : std::array<cl_device_type, 2>{CL_DEVICE_TYPE_GPU, CL_DEVICE_TYPE_ALL}) {
    for (cl_uint index = 0; index < count; ++index) {
      if (clGetDeviceIDs(platforms.at(index), type, 1, &device, nullptr) == CL_SUCCESS) return device;
    }
  }
  REQUIRE(device != nullptr);
  return device;
}

template <class Value, class Handle>
Value ask(cl_int (*function)(Handle, cl_uint, std::size_t, void*, std::size_t*), Handle handle,
          cl_uint name) {
  Value value{};
  // NOLINTNEXTLINE(bugprone-sizeof-expression): some answers are handles.
  SUCCEEDS(function(handle, name, sizeof value, &value, nullptr));
  return value;
}

// How long to wait before saying that something does not happen. PoCL does all that is waited for, however
// busy the host is, but a GPU's driver may not.
inline std::chrono::seconds patience() {
  const bool is_cpu =
      ask<cl_device_type>(clGetDeviceInfo, best_device(), CL_DEVICE_TYPE) & CL_DEVICE_TYPE_CPU;
  return std::chrono::seconds{is_cpu ? 40 : 4};
}

// It gives up sooner than whoever waits with all its patience for the caller.
void wait_until(auto condition) {
  const auto deadline = std::chrono::steady_clock::now() + patience() / 2;
  while (!condition() && std::chrono::steady_clock::now() < deadline)
    std::this_thread::sleep_for(std::chrono::milliseconds{10});
}

// A context with one profiling queue, and the memory made in it.
class Rig {
 public:
  explicit Rig(cl_command_queue_properties properties = 0)
      : device{best_device()},
        context{clCreateContext(nullptr, 1, &device, nullptr, nullptr, nullptr)},
        queue{clCreateCommandQueue(context, device, properties | CL_QUEUE_PROFILING_ENABLE, nullptr)} {
    REQUIRE(queue != nullptr);
  }
  Rig(const Rig&) = delete;
  Rig& operator=(const Rig&) = delete;
  ~Rig() {
    SUCCEEDS(clFinish(queue));
    for (cl_mem memory : made_) SUCCEEDS(clReleaseMemObject(memory));
    SUCCEEDS(clReleaseCommandQueue(queue));
    SUCCEEDS(clReleaseContext(context));
  }

  cl_mem own(cl_mem memory) {
    REQUIRE(memory != nullptr);
    return made_.emplace_back(memory);
  }
  cl_mem buffer(std::size_t size, cl_mem_flags flags = 0, void* host = nullptr) {
    return own(clCreateBuffer(context, flags, size, host, nullptr));
  }
  cl_mem buffer_of(Data& data) { return buffer(data.size(), CL_MEM_COPY_HOST_PTR, data.data()); }
  // With one byte for each channel. It is 2D if its depth is 1.
  cl_mem image(cl_channel_order order, Triple size, void* contents = nullptr) {
    const cl_image_format format{order, CL_UNORM_INT8};
    cl_image_desc description{};
    description.image_type = size[2] == 1 ? CL_MEM_OBJECT_IMAGE2D : CL_MEM_OBJECT_IMAGE3D;
    description.image_width = size[0];
    description.image_height = size[1];
    description.image_depth = size[2];
    return own(clCreateImage(context, contents ? CL_MEM_COPY_HOST_PTR : 0, &format, &description, contents,
                             nullptr));
  }

  cl_device_id device;
  cl_context context;
  cl_command_queue queue;

 private:
  std::vector<cl_mem> made_;
};

}  // namespace rig
