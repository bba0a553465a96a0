#pragma once

#include "intercept/cuda/decode.hpp"
#include "intercept/preload/hook.hpp"

namespace copyplan::intercept::cuda {

// Makes the call or reroutes it, and records it.
void carry_out(Call& call, const CopyArgs& args, bool asynchronous);

}  // namespace copyplan::intercept::cuda
