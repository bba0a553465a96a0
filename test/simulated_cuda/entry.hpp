#pragma once

#include <string_view>

#include "state.hpp"

namespace simulated_cuda {

// One call of the driver, while it runs.
struct Call {
  Lock lock{state().mutex};
  bool per_thread_default = false;
  CUresult result = CUDA_SUCCESS;
};

// Counts the call. Throws if it is to fail, whatever its arguments.
void admit(std::string_view name);

template <class Body>
CUresult run_call(std::string_view name, bool per_thread_default, Body body) {
  Call call{.per_thread_default = per_thread_default};
  try {
    admit(name);
    body(call);
    return call.result;
  } catch (const Refusal& refusal) {
    return refusal.result;
  }
}

// Makes a function known to cuGetProcAddress.
bool list_entry(std::string_view name, int since, bool per_thread_default, void* function) noexcept;

}  // namespace simulated_cuda

// The assembler label gives the symbol its exact name, which cuda.h's macros and declarations would not
// allow. NOLINTBEGIN(bugprone-macro-parentheses): the arguments are declarators and statements.
#define SIMULATED_SYMBOL(function, symbol, name, since, per_thread, parameters, ...)      \
  [[gnu::visibility("default")]] CUresult function parameters __asm__(symbol);            \
  CUresult function parameters {                                                          \
    return run_call(name, per_thread, [&]([[maybe_unused]] Call& call) { __VA_ARGS__; }); \
  }                                                                                       \
  [[maybe_unused]] const bool function##_listed =                                         \
      list_entry(name, since, per_thread, reinterpret_cast<void*>(&function))
// NOLINTEND(bugprone-macro-parentheses)

// Exports NAME with SUFFIX, which is the form of NAME from CUDA version SINCE on. The body sees `call`.
#define ENTRY(name, suffix, since, parameters, ...) \
  SIMULATED_SYMBOL(entry_##name##suffix, #name #suffix, #name, since, false, parameters, __VA_ARGS__)

// The same, and its variant for the per-thread default stream, which ends in _ptds or _ptsz.
#define STREAM_ENTRY(name, suffix, variant, since, parameters, ...)                                       \
  SIMULATED_SYMBOL(entry_##name##suffix, #name #suffix, #name, since, false, parameters, __VA_ARGS__);    \
  SIMULATED_SYMBOL(entry_##name##suffix##variant, #name #suffix #variant, #name, since, true, parameters, \
                   __VA_ARGS__)
