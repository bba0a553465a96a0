#pragma once

#include "state.hpp"

namespace simulated_cuda {

inline CUdevice valid_device(CUdevice device) {
  require(device >= 0 && device < state().devices, CUDA_ERROR_INVALID_DEVICE);
  return device;
}

// Throws unless the thread has a context that can do work.
ContextOwner current_context();

inline void require_healthy(const Context& context) {
  require(context.sticky_error == CUDA_SUCCESS, context.sticky_error);
}

}  // namespace simulated_cuda
