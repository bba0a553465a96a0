#pragma once

#include <dlfcn.h>

#include "control.h"

namespace simulated_cuda {

// The functions of control.h in the libcuda.so.1 that this process loads. They are null with any other
// driver. It resets the controls at both ends of its life, so that tests do not affect each other.
class Control {
  template <class Function>
  Function* find(const char* name) const {
    return library_ ? reinterpret_cast<Function*>(dlsym(library_, name)) : nullptr;
  }

  void* library_ = dlopen("libcuda.so.1", RTLD_NOW);

 public:
  Control() {
    if (is_simulated()) reset_controls();
  }
  Control(const Control&) = delete;
  Control& operator=(const Control&) = delete;
  ~Control() {
    if (is_simulated()) reset_controls();
  }

  bool is_simulated() const { return reset_controls != nullptr; }

#define SIMULATED_CONTROL(name)                                                        \
  decltype(&simulated_cuda_##name) const name = find<decltype(simulated_cuda_##name)>( \
      "simulated_"                                                                     \
      "cuda_" #name)
  SIMULATED_CONTROL(fail);
  SIMULATED_CONTROL(fail_randomly);
  SIMULATED_CONTROL(calls);
  SIMULATED_CONTROL(live);
  SIMULATED_CONTROL(set_rates);
  SIMULATED_CONTROL(set_delay);
  SIMULATED_CONTROL(reset_controls);
#undef SIMULATED_CONTROL
};

}  // namespace simulated_cuda
