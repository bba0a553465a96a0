#pragma once

#include <string_view>

#include "state.hpp"

namespace simulated_cuda {

using KernelArguments = std::array<std::uint64_t, 6>;

// A kernel of transfer/cuda/kernels.cu, as a function for the CPU.
struct Kernel {
  std::string_view name;
  std::array<std::size_t, 6> argument_sizes;
  void (*run)(const KernelArguments&);
};

// Null if there is none of that name.
const Kernel* find_kernel(std::string_view name);

// The launch, with a copy of its arguments.
Work kernel_work(const CUDA_KERNEL_NODE_PARAMS& launch);

}  // namespace simulated_cuda
