#pragma once

#include <chrono>
#include <cstdint>

namespace copyplan {

using Bytes = std::uint64_t;
using Seconds = std::chrono::duration<double>;
using Timestamp = std::chrono::sys_seconds;

inline constexpr Bytes KiB = Bytes{1} << 10;
inline constexpr Bytes MiB = Bytes{1} << 20;
inline constexpr Bytes GiB = Bytes{1} << 30;

// The largest size that JSON readers which hold numbers as doubles keep exact.
inline constexpr Bytes max_bytes = Bytes{1} << 53;

}  // namespace copyplan
