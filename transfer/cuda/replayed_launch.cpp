#include "transfer/cuda/replayed_launch.hpp"

#include <algorithm>
#include <utility>

namespace copyplan::cuda {

ReplayedLaunch::~ReplayedLaunch() {
  context_->release([&](const Driver& api) {
    if (executable_) api.cuGraphExecDestroy(executable_);
    if (graph_) api.cuGraphDestroy(graph_);
  });
}

bool ReplayedLaunch::record(Launch launch) {
  std::array<void*, std::tuple_size_v<decltype(launch.arguments)>> pointers{};
  std::ranges::transform(launch.arguments, pointers.begin(), [](std::uint64_t& one) { return &one; });
  CUDA_KERNEL_NODE_PARAMS call{};
  call.func = launch.kernel;
  call.gridDimX = launch.blocks;
  call.blockDimX = launch.block_threads;
  call.gridDimY = call.gridDimZ = call.blockDimY = call.blockDimZ = 1;
  call.kernelParams = pointers.data();

  const Driver& api = driver();
  if (executable_) return api.cuGraphExecKernelNodeSetParams(executable_, node_, &call) == CUDA_SUCCESS;
  return api.cuGraphCreate(&graph_, 0) == CUDA_SUCCESS &&
         api.cuGraphAddKernelNode(&node_, graph_, nullptr, 0, &call) == CUDA_SUCCESS &&
         api.cuGraphInstantiateWithFlags(&executable_, graph_, 0) == CUDA_SUCCESS;
}

bool ReplayedLaunch::replay(const Launch& launch, CUstream stream) {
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

}  // namespace copyplan::cuda
