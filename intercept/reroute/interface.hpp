#pragma once

#include <span>

#include "base/function_ref.hpp"
#include "intercept/copy.hpp"

// What passes between the preloaded library and libcopyplan-reroute, which it loads at the first copy that
// could gain.
namespace copyplan::intercept {

struct Settings {
  Counters* counters = nullptr;                       // Null if nothing is counted.
  bool forced = false;                                // Reroute whatever may be, gain or no gain.
  void* (*real_dlsym)(void*, const char*) = nullptr;  // It hands out no hook.
  const char* (*opencl_loader)() = nullptr;           // The path of the one that the program has loaded.
  bool (*is_suspended)() = nullptr;                   // Whether work might now reach a stream unseen.

  void count_left(Reason reason, std::uint64_t bytes) const {
    if (counters) counters->left(reason).add(bytes);
  }
};

// Each of the two libraries defines it.
const Settings& settings();

// Takes memory that the driver is about to pin, and whether the driver has just mapped that itself.
using Prefault = FunctionRef<void(std::span<std::byte>, bool)>;

struct Rerouter {
  // Counts the copy, and either carries it out, or makes `own_call` once and says why. Before it enqueues
  // anything it calls `take_turn`, and if that fails it leaves the copy alone.
  std::optional<Reason> (*reroute)(const Copy&, FunctionRef<bool()> take_turn,
                                   FunctionRef<void()> own_call) noexcept;
  // Sets up what `reroute` would set up before it takes the turn.
  void (*prepare)(const Copy&) noexcept;
  // Makes `own_call`, which pins memory in the current CUDA context and says whether it succeeded.
  void (*pin)(FunctionRef<bool(Prefault)> own_call) noexcept;
  // The program is about to give up its last reference to an OpenCL context.
  void (*release)(void* context) noexcept;
};

}  // namespace copyplan::intercept

// Any number of threads may call it.
extern "C" [[gnu::visibility("default")]] const copyplan::intercept::Rerouter* copyplan_reroute_start(
    const copyplan::intercept::Settings*);
