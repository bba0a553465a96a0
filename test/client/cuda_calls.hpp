#pragma once

#include <dlfcn.h>

#include <stdexcept>
#include <string>

// The driver is reached by name, so that the tests build without a toolkit and start without a GPU.
namespace client_test {

// What tests have the simulated driver fail with.
inline constexpr int injected_error = 999;

template <class... Arguments>
int try_driver(const char* name, Arguments... arguments) {
  static void* const driver = dlopen("libcuda.so.1", RTLD_NOW);
  void* const function = driver == nullptr ? nullptr : dlsym(driver, name);
  return function == nullptr ? -1 : reinterpret_cast<int (*)(Arguments...)>(function)(arguments...);
}

// Injected errors are meant for the library, so this tries again.
template <class... Arguments>
void driver(const char* name, Arguments... arguments) {
  int status = injected_error;
  for (int i = 0; i < 20 && status == injected_error; ++i) status = try_driver(name, arguments...);
  if (status != 0) throw std::runtime_error{std::string{name} + " gave " + std::to_string(status)};
}

class CurrentContext {
 public:
  explicit CurrentContext(void* context) { driver("cuCtxPushCurrent_v2", context); }
  CurrentContext(const CurrentContext&) = delete;
  CurrentContext& operator=(const CurrentContext&) = delete;
  ~CurrentContext() {
    void* popped = nullptr;
    try_driver("cuCtxPopCurrent_v2", &popped);
  }
};

// It stays retained: making it anew for each test would take most of their time.
inline void* primary_context() {
  void* context = nullptr;
  driver("cuDevicePrimaryCtxRetain", &context, 0);
  return context;
}

// CUDA 10.2 has only the first version of the call.
inline void reset_primary_context() {
  if (try_driver("cuDevicePrimaryCtxReset_v2", 0) != 0) driver("cuDevicePrimaryCtxReset", 0);
}

}  // namespace client_test
