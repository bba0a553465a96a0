#pragma once

#include "base/units.hpp"

// When `run` speeds up a call that pins memory. `trace` predicts from the same rules.
namespace copyplan {

// A smaller call has too few huge pages to share out.
inline constexpr Bytes least_to_prefault = 4 * MiB;

// The driver takes about as long to pin this much as `run` takes to set up.
inline constexpr Bytes repays_setting_up = 48 * MiB;

}  // namespace copyplan
