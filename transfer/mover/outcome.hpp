#pragma once

#include "planner/model/strategy.hpp"

namespace copyplan {

// Why a copy was made by the vendor's plain call although a plan might have done better.
enum class Fallback {
  none,
  no_profile,
  not_yet_repaid,  // Setting up the ring would have cost more than it has saved so far.
  ring_busy,       // Other copies hold the rings, or are in the way of registering.
  pinning_failed,  // DeviceMover::last_pinning_error has the driver's words.
};
constexpr auto names_of(Fallback /*tag*/) {
  return spelled("none", "no_profile", "not_yet_repaid", "ring_busy", "pinning_failed");
}

struct CopyOutcome {
  Choice choice;
  Fallback fallback = Fallback::none;
};

// How a blocking copy went. The wait for earlier work is in no time, and a promise is zero if there was none.
struct CopyReport {
  Direction direction = Direction::h2d;
  Bytes bytes = 0;
  CopyOutcome outcome;
  Seconds promised{};
  Seconds promised_plain{};
  Seconds measured{};
};

}  // namespace copyplan
