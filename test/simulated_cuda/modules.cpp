#include <cstring>

#include "capture.hpp"
#include "contexts.hpp"
#include "kernels.hpp"
#include "streams.hpp"

namespace simulated_cuda {
namespace {

CUfunction function_in(Module& module, const char* name) {
  require(name != nullptr);
  const Kernel* kernel = find_kernel(name);
  require(kernel != nullptr, CUDA_ERROR_NOT_FOUND);
  for (CUfunction function : module.functions) {
    if (state().functions.at(function)->kernel == kernel) return function;
  }
  return module.functions.emplace_back(state().functions.add(Function{module.context, kernel}));
}

void launch_kernel(const StreamOwner& stream, const CUDA_KERNEL_NODE_PARAMS& launch) {
  require(state().functions.at(launch.func)->context == stream->context, CUDA_ERROR_INVALID_HANDLE);
  submit(stream, kernel_work(launch));
}

}  // namespace

// Every module has the same kernels, whatever its image holds.
ENTRY(cuModuleLoadData, , 2000, (CUmodule * module, const void* image), {
  const ContextOwner context = current_context();
  require(module && image);
  const bool is_compiled = std::strncmp(static_cast<const char*>(image), "\x50\xed\x55\xba", 4) == 0;
  require(!is_compiled || edition().loads_compiled_kernels, CUDA_ERROR_NO_BINARY_FOR_GPU);
  refuse_if_unsafe();
  wait_for_context(call.lock, context);
  output(module) = state().modules.add(Module{context});
});
ENTRY(cuModuleUnload, , 2000, (CUmodule handle), {
  const auto module = state().modules.at(handle);
  refuse_if_unsafe();
  wait_for_context(call.lock, module->context);
  for (CUfunction function : module->functions) state().functions.remove(function);
  state().modules.remove(handle);
});
ENTRY(cuModuleGetFunction, , 2000, (CUfunction * function, CUmodule module, const char* name),
      output(function) = function_in(*state().modules.at(module), name));
STREAM_ENTRY(cuLaunchKernel, , _ptsz, 4000,
             (CUfunction function, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned block_x,
              unsigned block_y, unsigned block_z, unsigned shared, CUstream stream, void** arguments,
              void** extra),
             launch_kernel(stream_at(call, stream), {function, grid_x, grid_y, grid_z, block_x, block_y,
                                                     block_z, shared, arguments, extra}));

}  // namespace simulated_cuda
