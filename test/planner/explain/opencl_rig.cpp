#include "opencl_rig.hpp"

#include <array>
#include <cstdio>
#include <string>
#include <utility>

namespace recipes {
namespace {

constexpr const char* kernel_source = R"(
kernel void transform(global uchar* data, global uchar* seen, ulong stride, uint keep, uint salt, uint witnesses) {
  for (ulong at = get_global_id(0) * stride; at < (get_global_id(0) + 1) * stride; ++at) {
    if (witnesses) seen[at] = data[at];
    data[at] = data[at] * keep + salt;
  }
})";

cl_mem seen;
cl_mem second_backing;
cl_program program;
std::string first_error;

void require(cl_int status) { note_status("a call of the rig", status); }

// A GPU if there is one.
cl_device_id preferred_device() {
  std::array<cl_platform_id, 16> platforms{};
  cl_uint found = 0;
  clGetPlatformIDs(platforms.size(), platforms.data(), &found);
  for (const cl_device_type type : std::array<cl_device_type, 2>{CL_DEVICE_TYPE_GPU, CL_DEVICE_TYPE_ALL}) {
    for (cl_uint i = 0; i < found && i < platforms.size(); ++i) {
      cl_device_id id = nullptr;
      if (clGetDeviceIDs(platforms[i], type, 1, &id, nullptr) == CL_SUCCESS) return id;
    }
  }
  return nullptr;
}

template <class Copy>
void for_each_part(Buffer buffer, size_t stride, size_t chunks, Copy copy) {
  cl_mem whole = buffer == Buffer::first ? device : buffer == Buffer::second ? device2 : seen;
  for (size_t i = 0; i < chunks; ++i) {
    const size_t start = items * i / chunks * stride;
    require(copy(chunks > 1 ? parts[i] : whole, start, items * (i + 1) / chunks * stride - start));
  }
  require(clFinish(queue));
}

cl_mem& backing_of(Buffer buffer) { return buffer == Buffer::first ? backing : second_backing; }

template <class Value>
void set_argument(cl_uint index, Value value) {
  require(
      clSetKernelArg(kernel, index, sizeof value, &value));  // NOLINT(bugprone-sizeof-expression): a handle.
}

}  // namespace

bool open_device(size_t capacity) {
  device_id = preferred_device();
  if (device_id == nullptr) return false;
  std::array<char, 256> name{};
  clGetDeviceInfo(device_id, CL_DEVICE_NAME, name.size() - 1, name.data(), nullptr);
  std::puts(name.data());
  context = clCreateContext(nullptr, 1, &device_id, nullptr, nullptr, nullptr);
  queue = clCreateCommandQueueWithProperties(context, device_id, nullptr, nullptr);
  const auto allocate = [&] {
    return clCreateBuffer(context, CL_MEM_READ_WRITE, capacity, nullptr, nullptr);
  };
  for (cl_mem* buffer : {&device, &device2, &other_data, &seen}) *buffer = allocate();
  for (cl_mem& part : parts) part = allocate();
  const char* source = kernel_source;
  program = clCreateProgramWithSource(context, 1, &source, nullptr, nullptr);
  require(clBuildProgram(program, 1, &device_id, "", nullptr, nullptr));
  return true;
}

// NVIDIA's driver takes no cl_mem for an argument that was once an SVM pointer, so recipes share no kernel.
void begin_recipe() {
  if (kernel != nullptr) require(clReleaseKernel(kernel));
  kernel = clCreateKernel(program, "transform", nullptr);
}

bool kernels_reach_system_memory() {
  cl_device_svm_capabilities svm = 0;
  clGetDeviceInfo(device_id, CL_DEVICE_SVM_CAPABILITIES, sizeof svm, &svm, nullptr);
  return (svm & CL_DEVICE_SVM_FINE_GRAIN_SYSTEM) != 0;
}

bool has_buffer_per_chunk() { return true; }

void write_device(Buffer buffer, const unsigned char* data, size_t stride, size_t chunks) {
  for_each_part(buffer, stride, chunks, [&](cl_mem part, size_t start, size_t size) {
    return clEnqueueWriteBuffer(queue, part, CL_FALSE, 0, size, data + start, 0, nullptr, nullptr);
  });
}

void read_device(Buffer buffer, unsigned char* data, size_t stride, size_t chunks) {
  for_each_part(buffer, stride, chunks, [&](cl_mem part, size_t start, size_t size) {
    return clEnqueueReadBuffer(queue, part, CL_FALSE, 0, size, data + start, 0, nullptr, nullptr);
  });
}

void set_kernel(const KernelSetting& setting) {
  set_argument<cl_mem>(1, setting.witnesses ? seen : nullptr);
  set_argument<cl_ulong>(2, setting.stride);
  set_argument<cl_uint>(3, setting.keep);
  set_argument<cl_uint>(4, setting.salt);
  set_argument<cl_uint>(5, setting.witnesses ? 1 : 0);
}

void* allocate_pinned(Buffer buffer, size_t size) {
  backing_of(buffer) = clCreateBuffer(context, CL_MEM_ALLOC_HOST_PTR, size, nullptr, nullptr);
  return clEnqueueMapBuffer(queue, backing_of(buffer), CL_TRUE, CL_MAP_READ | CL_MAP_WRITE, 0, size, 0,
                            nullptr, nullptr, nullptr);
}

void free_pinned(Buffer buffer, void* memory) {
  require(clEnqueueUnmapMemObject(queue, backing_of(buffer), memory, 0, nullptr, nullptr));
  require(clFinish(queue));
  require(clReleaseMemObject(backing_of(buffer)));
}

cl_int note_status(const char* call, cl_int status) {
  if (status != CL_SUCCESS && first_error.empty())
    first_error = std::string{call} + " failed with " + std::to_string(status);
  return status;
}

const char* take_error() {
  static std::string taken;
  taken = std::exchange(first_error, {});
  return taken.empty() ? nullptr : taken.c_str();
}

}  // namespace recipes
