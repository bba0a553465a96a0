#pragma once

#include <algorithm>
#include <array>
#include <mutex>

#include "base/error.hpp"
#include "transfer/host/pages.hpp"
#include "transfer/opencl/context.hpp"

// kernels.cl, NUL-terminated.
extern "C" const unsigned char copyplan_opencl_kernels[];

namespace copyplan::opencl {

enum class KernelName { move_rows, move_spans, move_strided, consume, produce, occupy };
constexpr auto names_of(KernelName /*tag*/) {
  return spelled("move_rows", "move_spans", "move_strided", "consume", "produce", "occupy");
}

// kernels.cl, built for one device.
class Program {
 public:
  explicit Program(const Context& context) {
    const auto* source = reinterpret_cast<const char*>(copyplan_opencl_kernels);
    program_ = create("load the kernels", cl().clCreateProgramWithSource, context.handle.get(), 1U, &source,
                      nullptr);

    const bool is_cpu =
        (device_info<cl_device_type>(context.device, CL_DEVICE_TYPE) & CL_DEVICE_TYPE_CPU) != 0;
    // -w, because some compilers print their warnings to the application's stderr.
    if (cl().clBuildProgram(program_.get(), 1, &context.device, is_cpu ? "-w -DIS_CPU" : "-w", nullptr,
                            nullptr) != CL_SUCCESS) {
      throw Exception{Failure::failed, "cannot build the OpenCL kernels: " + text_from([&](auto... rest) {
                                         return cl().clGetProgramBuildInfo(program_.get(), context.device,
                                                                           CL_PROGRAM_BUILD_LOG, rest...);
                                       })};
    }

    // One group size throughout, since some drivers compile again for each.
    group_items_ = is_cpu ? 1 : 256;
    max_groups_ =
        std::max<std::size_t>(device_info<cl_uint>(context.device, CL_DEVICE_MAX_COMPUTE_UNITS), 1) * 4;
    for (std::size_t i = 0; i < kernels_.size(); ++i) {
      const char* const name = names_of(KernelName{})[i].data();
      kernels_[i] = create("find a kernel", cl().clCreateKernel, program_.get(), name);
      svm_kernels_[i] = create("find a kernel", cl().clCreateKernel, program_.get(), name);
      std::size_t most = 1;
      check(cl().clGetKernelWorkGroupInfo(kernels_[i].get(), context.device, CL_KERNEL_WORK_GROUP_SIZE,
                                          sizeof most, &most, nullptr),
            "read a kernel's limits");
      group_items_ = std::min(group_items_, most);
    }
  }

  // With up to `items` work-items; the kernels loop over the rest. Buffers are passed as an Operand.
  template <class... Arguments>
  void launch(KernelName name, Stream stream, Bytes items, Arguments... arguments) {
    const std::lock_guard lock{mutex_};  // A kernel's arguments are state.
    cl_kernel kernel =
        ((is_svm(arguments) || ...) ? svm_kernels_ : kernels_)[static_cast<std::size_t>(name)].get();
    cl_uint index = 0;
    (set(kernel, index++, arguments), ...);
    enqueue(kernel, stream, items);
  }

 private:
  using Kernels = std::array<Owned<cl_kernel>, names_of(KernelName{}).size()>;

  static bool is_svm(Operand buffer) { return buffer.is_svm; }
  static bool is_svm(Bytes /*number*/) { return false; }

  static void set(cl_kernel kernel, cl_uint index, Operand buffer) {
    check(buffer.is_svm ? cl().clSetKernelArgSVMPointer(kernel, index, buffer.memory)
                        : cl().clSetKernelArg(kernel, index, sizeof(void*), &buffer.memory),
          "pass a buffer to a kernel");
  }

  template <class Number>
  static void set(cl_kernel kernel, cl_uint index, Number number) {
    check(cl().clSetKernelArg(kernel, index, sizeof number, &number), "pass a number to a kernel");
  }

  void enqueue(cl_kernel kernel, Stream stream, Bytes items) const {
    const std::size_t total =
        std::clamp<Bytes>(divide_up(items, group_items_), 1, max_groups_) * group_items_;
    const InOrder ordered{stream};
    check(cl().clEnqueueNDRangeKernel(ordered.queue(), kernel, 1, nullptr, &total, &group_items_, 0, nullptr,
                                      nullptr),
          "launch a kernel");
  }

  std::mutex mutex_;
  Owned<cl_program> program_;
  Kernels kernels_;
  Kernels svm_kernels_;  // NVIDIA's driver takes no cl_mem for an argument that was once an SVM pointer.
  std::size_t group_items_;
  std::size_t max_groups_;
};

}  // namespace copyplan::opencl
