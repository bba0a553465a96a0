#pragma once

#include "intercept/preload/hook.hpp"

// The driver pins as it always does, so freeing, flags, contexts and forks are its own. Under `run`, it finds
// the memory's pages there already.
namespace copyplan::intercept::cuda {

void allocate_pinned(Call& call, void** memory, std::size_t bytes);
void register_pinned(Call& call, std::byte* memory, std::size_t bytes, unsigned flags);

}  // namespace copyplan::intercept::cuda
