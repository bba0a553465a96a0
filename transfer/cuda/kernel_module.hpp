#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <optional>

#include "base/units.hpp"
#include "transfer/cuda/context.hpp"
#include "transfer/cuda/replayed_launch.hpp"
#include "transfer/host/pages.hpp"

// kernels.cu, compiled.
extern "C" const unsigned char copyplan_cuda_kernels[];

namespace copyplan::cuda {

// The kernels, loaded into one context.
class KernelModule {
 public:
  explicit KernelModule(ContextOwner context)
      : context_{std::move(context)},
        // 1024 threads fill a multiprocessor of any generation well, and all start at once.
        max_blocks_{
            static_cast<Bytes>(attribute(context_->device(), CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)) *
            1024 / block_threads} {
    check(driver().cuModuleLoadData(&module_, copyplan_cuda_kernels), "load the kernels");
    try {
      move_rows = find("move_rows");
      move_spans = find("move_spans");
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
