#pragma once

#include <atomic>

#include "intercept/preload/symbols.hpp"

namespace copyplan::intercept::record {

// A driver's own function, found at first use in the driver that the program has loaded.
template <class Function, auto missing>
struct LazyFunction {
  const char* library;
  const char* name;
  std::atomic<void*> address{};

  template <class... Arguments>
  auto operator()(Arguments... arguments) {
    void* found = address.load(std::memory_order_relaxed);
    if (!found) address = found = find_in_library(library, name);
    return found ? reinterpret_cast<Function*>(found)(arguments...) : missing;
  }
};

}  // namespace copyplan::intercept::record
