#pragma once

#include "intercept/counters.hpp"

namespace copyplan::intercept {

// What libcopyplan-run knows of its process, and hands to libcopyplan-reroute.
struct Settings {
  Counters* counters = nullptr;                       // Null if nothing is counted.
  bool forced = false;                                // Reroute whatever may be, gain or no gain.
  void* (*real_dlsym)(void*, const char*) = nullptr;  // It hands out no hook.

  void count_left(Reason reason, std::uint64_t bytes) const {
    if (counters) counters->left(reason).add(bytes);
  }
};

// Each of the two libraries defines it.
const Settings& settings();

}  // namespace copyplan::intercept

// The first call into libcopyplan-reroute. Any number of threads may make it.
extern "C" [[gnu::visibility("default")]] void copyplan_reroute_start(const copyplan::intercept::Settings*);
