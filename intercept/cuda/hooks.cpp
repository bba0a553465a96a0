#include "intercept/cuda/copy_hooks.hpp"

namespace copyplan::intercept::cuda {

// NOLINTNEXTLINE(readability-identifier-naming): the names are CUDA's.
COPIES(DEFINE_BOTH)

constexpr std::array all_hooks{COPIES(LIST_BOTH)};
constexpr std::array functions{COPIES(DESCRIBE)};

std::span<const Function> hooked_functions() { return functions; }

}  // namespace copyplan::intercept::cuda

copyplan::intercept::HookTable copyplan::intercept::cuda_hooks() { return cuda::all_hooks; }
