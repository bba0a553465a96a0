#pragma once

#include "transfer/mover/options.hpp"

namespace copyplan::intercept {

// From COPYPLAN_THREADS, COPYPLAN_PIN_BUDGET and COPYPLAN_GOAL. Throws if one is malformed: a limit that
// cannot be read must not be taken for no limit.
MoverOptions options_from_environment();

}  // namespace copyplan::intercept
