#pragma once

#include <cstddef>

#include "base/units.hpp"

namespace copyplan {

inline constexpr std::size_t max_call_bytes = 64 * KiB;
inline constexpr std::size_t max_message_bytes = 32 * MiB;  // Replies, and an admin's calls.

// A call made with `more` gets a reply at least this often, so that its caller can tell slow from dead.
inline constexpr Seconds heartbeat_interval{2};

}  // namespace copyplan
