#pragma once

#include <optional>

#include "intercept/counters.hpp"
#include "intercept/cuda/call.hpp"

namespace copyplan::intercept::cuda {

// Why staging this call might not mean what the driver's call does. The thread must be in relaxed capture
// mode, or asking about its stream would ruin another's capture.
std::optional<Reason> objection_to(const Call& call, CUcontext context, CUdevice device);

}  // namespace copyplan::intercept::cuda
