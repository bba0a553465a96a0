#include "intercept/preload/hook.hpp"

#include "intercept/preload/symbols.hpp"

namespace copyplan::intercept {

void* Hook::behind_export() {
  void* found = next.load(std::memory_order_acquire);
  if (found) return found;
  found = find_after_us(name);
  // A module that was loaded with RTLD_LOCAL binds to our export, and has the driver in its own scope only.
  if (!found) found = find_in_library(library, name);
  next.store(found, std::memory_order_release);
  return found;
}

void* Hook::stand_in_for(void* found) {
  for (std::size_t index = 0; index < stand_ins; ++index) {
    void* taken = nullptr;
    if (replaced[index].compare_exchange_strong(taken, found) || taken == found) return stand_in(index);
  }
  return found;
}

}  // namespace copyplan::intercept
