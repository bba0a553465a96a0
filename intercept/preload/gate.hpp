#pragma once

#include <atomic>
#include <cstddef>

#include "intercept/preload/symbols.hpp"
#include "intercept/settings.hpp"

// What every hook passes on its way to libcopyplan-reroute:
//
//   if (ignored(bytes)) return real(...);
//   const Visit visit;
//   if (!visit.admits(bytes)) return real(...);
//   auto* const reroute = entry.get();  // If null, count Reason::our_failure and call real(...).
namespace copyplan::intercept {

// Zero until the settings are read, and while small copies are counted or forced.
// NOLINTNEXTLINE(bugprone-dynamic-static-initializers): it is constinit.
[[gnu::visibility("hidden")]] extern constinit std::atomic<std::size_t> ignored_below;

// All that a small copy pays.
inline bool ignored(std::size_t bytes) { return bytes < ignored_below.load(std::memory_order_relaxed); }

// One thread's stay in a hook. A driver or another preloaded library may call a hook from inside a hook, and
// that copy has been dealt with already.
class Visit {
 public:
  Visit();
  Visit(const Visit&) = delete;
  Visit& operator=(const Visit&) = delete;
  ~Visit();

  bool nested() const { return nested_; }
  // False if it is nested or the copy is too small, which is then counted.
  bool admits(std::size_t bytes) const;

 private:
  bool nested_;
};

// Loads libcopyplan-reroute if need be. Null if that fails, and in a child that was forked after it was
// loaded, which has neither its threads nor a working driver.
void* find_in_rerouter(const char* name, std::atomic<void*>& cache);

// A function that libcopyplan-reroute exports. Its name begins with copyplan_reroute_.
template <class Function>
struct RerouterEntry {
  const char* name;
  std::atomic<void*> cache{};

  Function* get() { return reinterpret_cast<Function*>(find_in_rerouter(name, cache)); }
};

}  // namespace copyplan::intercept
