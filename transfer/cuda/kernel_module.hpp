#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <mutex>
#include <optional>
#include <utility>

#include "base/units.hpp"
#include "transfer/cuda/context.hpp"
#include "transfer/host/pages.hpp"

// kernels.cu, compiled.
extern "C" const unsigned char copyplan_cuda_kernels[];

namespace copyplan::cuda {

// The driver starts a graph of one kernel in about two thirds of the time that it takes to launch that
// kernel, but only if the arguments stay the same. So a launch that comes twice in a row becomes a graph.
class ReplayedLaunch {
 public:
  struct Launch {
    CUfunction kernel = nullptr;
    unsigned blocks = 0;
    unsigned block_threads = 0;
    std::array<std::uint64_t, 4> arguments{};

    bool operator==(const Launch&) const = default;
  };

  explicit ReplayedLaunch(ContextOwner context) : context_{std::move(context)} {}
  ReplayedLaunch(const ReplayedLaunch&) = delete;
  ReplayedLaunch& operator=(const ReplayedLaunch&) = delete;

  ~ReplayedLaunch() {
    context_->release([&](const Driver& api) {
      if (executable_) api.cuGraphExecDestroy(executable_);
      if (graph_) api.cuGraphDestroy(graph_);
    });
  }

  // False if the caller must launch it in the ordinary way.
  bool replay(const Launch& launch, CUstream stream) {
    // A graph serves one thread at a time, and waiting for it would lose what it gains.
    const std::unique_lock lock{mutex_, std::try_to_lock};
    if (!lock || refused_) return false;
    const bool repeated = std::exchange(last_, launch) == launch;
    if (launch != recorded_) {
      if (!repeated) return false;
      refused_ = !record(launch);
      if (refused_) return false;
      recorded_ = launch;
    }
    check(driver().cuGraphLaunch(executable_, stream), "launch a kernel");
    return true;
  }

 private:
  bool record(Launch launch) {
    std::array<void*, std::tuple_size_v<decltype(launch.arguments)>> pointers{};
    std::ranges::transform(launch.arguments, pointers.begin(), [](std::uint64_t& one) { return &one; });
    CUDA_KERNEL_NODE_PARAMS call{};
    call.func = launch.kernel;
    call.gridDimX = launch.blocks;
    call.blockDimX = launch.block_threads;
    call.gridDimY = call.gridDimZ = call.blockDimY = call.blockDimZ = 1;
    call.kernelParams = pointers.data();

    const Driver& api = driver();
    if (!api.cuGraphAddKernelNode || !api.cuGraphInstantiateWithFlags || !api.cuGraphExecKernelNodeSetParams)
      return false;
    if (executable_) return api.cuGraphExecKernelNodeSetParams(executable_, node_, &call) == CUDA_SUCCESS;
    return api.cuGraphCreate(&graph_, 0) == CUDA_SUCCESS &&
           api.cuGraphAddKernelNode(&node_, graph_, nullptr, 0, &call) == CUDA_SUCCESS &&
           api.cuGraphInstantiateWithFlags(&executable_, graph_, 0) == CUDA_SUCCESS;
  }

  ContextOwner context_;
  std::mutex mutex_;
  Launch last_;
  Launch recorded_;
  bool refused_ = false;
  CUgraph graph_ = nullptr;
  CUgraphNode node_ = nullptr;
  CUgraphExec executable_ = nullptr;
};

// The driver or the device is older than the toolkit that compiled the kernels can serve.
struct KernelsUnsupported : Exception {
  explicit KernelsUnsupported(const std::string& cause)
      : Exception{Failure::failed, "this build's kernels need a newer driver or GPU: " + cause} {}
};

// The kernels, loaded into one context.
class KernelModule {
 public:
  explicit KernelModule(ContextOwner context)
      : context_{std::move(context)},
        // 1024 threads fill a multiprocessor of any generation well, and all start at once.
        max_blocks_{
            static_cast<Bytes>(attribute(context_->device(), CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)) *
            1024 / block_threads} {
    const CUresult result = driver().cuModuleLoadData(&module_, copyplan_cuda_kernels);
    if (result == CUDA_ERROR_NO_BINARY_FOR_GPU || result == CUDA_ERROR_INVALID_IMAGE ||
        result == CUDA_ERROR_INVALID_PTX || result == CUDA_ERROR_UNSUPPORTED_PTX_VERSION)
      throw KernelsUnsupported{explain(driver(), result)};
    check(result, "load the kernels");
    try {
      move_rows = find("move_rows");
      move_spans = find("move_spans");
      move_strided = find("move_strided");
      consume = find("consume");
      produce = find("produce");
      occupy = find("occupy");
    } catch (...) {
      driver().cuModuleUnload(module_);
      throw;
    }
  }
  KernelModule(const KernelModule&) = delete;
  KernelModule& operator=(const KernelModule&) = delete;
  ~KernelModule() {
    replayed_.reset();
    context_->release([&](const Driver& api) { api.cuModuleUnload(module_); });
  }

  // With up to `threads` threads; the kernels loop over the rest.
  template <class... Arguments>
  void launch(CUfunction kernel, CUstream stream, Bytes threads, Arguments... arguments) const {
    std::array<void*, sizeof...(Arguments)> pointers{&arguments...};
    const unsigned blocks = blocks_for(threads);
    check(driver().cuLaunchKernel(kernel, blocks, 1, 1, block_threads, 1, 1, 0, stream, pointers.data(),
                                  nullptr),
          "launch a kernel");
  }

  // The same, and quicker for a launch that keeps coming back.
  template <class... Arguments>
  void relaunch(CUfunction kernel, CUstream stream, Bytes threads, Arguments... arguments) {
    const ReplayedLaunch::Launch call{
        kernel, blocks_for(threads), block_threads, {std::bit_cast<std::uint64_t>(arguments)...}};
    if (!replayed_->replay(call, stream)) launch(kernel, stream, threads, arguments...);
  }

  CUfunction move_rows = nullptr;
  CUfunction move_spans = nullptr;
  CUfunction move_strided = nullptr;
  CUfunction consume = nullptr;
  CUfunction produce = nullptr;
  CUfunction occupy = nullptr;

 private:
  static constexpr unsigned block_threads = 256;

  unsigned blocks_for(Bytes threads) const {
    return static_cast<unsigned>(std::clamp<Bytes>(divide_up(threads, block_threads), 1, max_blocks_));
  }

  CUfunction find(const char* name) const {
    CUfunction kernel = nullptr;
    check(driver().cuModuleGetFunction(&kernel, module_, name), "find a kernel");
    return kernel;
  }

  ContextOwner context_;
  Bytes max_blocks_;
  CUmodule module_ = nullptr;
  std::optional<ReplayedLaunch> replayed_{context_};  // Must go before the module.
};

}  // namespace copyplan::cuda
