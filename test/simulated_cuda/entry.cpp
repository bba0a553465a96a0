#include "entry.hpp"

#include <algorithm>

#include "faults.hpp"

namespace simulated_cuda {

void admit(std::string_view name) {
  static constexpr std::array<std::string_view, 4> always_available{"cuGetErrorName", "cuGetErrorString",
                                                                    "cuDriverGetVersion", "cuGetProcAddress"};
  const bool needs_nothing = std::ranges::find(always_available, name) != always_available.end();
  count_and_inject(name, !needs_nothing);
  if (needs_nothing) return;
  require(!state().forked && (state().devices > 0 || name == "cuInit"), CUDA_ERROR_NOT_INITIALIZED);
  require(!thread_state().serves_stream, CUDA_ERROR_NOT_PERMITTED);
}

}  // namespace simulated_cuda
