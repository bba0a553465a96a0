#pragma once

#include "base/units.hpp"
#include "intercept/counters.hpp"

// What `run` saved. The plain calls that it replaced were never made, so their time is an estimate, and the
// range says how good a one.
namespace copyplan::cli {

// A loss is negative.
struct Saving {
  Seconds least{};
  Seconds likely{};
  Seconds most{};
  Bytes bytes = 0;  // Those that it covers. Nothing is known of the plain call for the others.

  Saving& operator+=(const Saving& more);
};

struct Savings {
  // The time that threads spent in the calls, added up.
  Saving uploads;
  Saving downloads;
  Saving pinning;
  Saving in_calls;  // All three, less the set-up.

  Saving on_clock;  // The same, allowing for threads and processes that worked side by side.
};

Savings estimate_savings(const intercept::Counters& counters);

inline Seconds seconds_in(const intercept::Counter& nanoseconds) {
  return std::chrono::nanoseconds{nanoseconds.load()};
}

}  // namespace copyplan::cli
