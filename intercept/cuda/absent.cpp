#include "intercept/preload/hook.hpp"

const copyplan::intercept::HookedApi& copyplan::intercept::cuda_api() {
  static constexpr HookedApi without_hooks{"libcuda.so"};
  return without_hooks;
}
