#include "state.hpp"

// Compiled once for each edition.
const simulated_cuda::Edition& simulated_cuda::edition() {
  static constexpr Edition own{EDITION};
  return own;
}
