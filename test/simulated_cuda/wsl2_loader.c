// WSL2's libcuda.so.1, which loads the driver proper and looks each function up in it with dlsym.
#include <dlfcn.h>
#include <stdlib.h>

#include "wsl2_symbols.h"

// clang-format off
#define SYMBOLS(EACH) \
  DRIVER_SYMBOLS(EACH) EACH(simulated_cuda_fail) EACH(simulated_cuda_fail_randomly) EACH(simulated_cuda_calls) \
  EACH(simulated_cuda_live) EACH(simulated_cuda_set_rates) EACH(simulated_cuda_set_delay) \
  EACH(simulated_cuda_reset_controls)

// Integers and doubles are passed in separate registers, so this one signature forwards any of the calls.
#define PARAMETERS long a, long b, long c, long d, long e, long f, long g, long h, long i, long j, long k, \
  double x, double y
typedef long Function(PARAMETERS);

#define FORWARD(name) \
  static Function* inner_##name; \
  __attribute__((visibility("default"))) long name(PARAMETERS) { \
    return inner_##name(a, b, c, d, e, f, g, h, i, j, k, x, y); \
  }
#define LOOK_UP(name) *(void**)&inner_##name = dlsym(inner, #name);
// clang-format on

SYMBOLS(FORWARD)

__attribute__((constructor)) static void load_driver(void) {
  void* const inner = dlopen(INNER_DRIVER, RTLD_NOW | RTLD_LOCAL);
  if (!inner) abort();
  SYMBOLS(LOOK_UP)
}
