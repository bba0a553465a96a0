#pragma once

#include <vector>

#include "planner/model/device.hpp"
#include "planner/model/readings.hpp"

namespace copyplan {

// By each device. It is more than a cache keeps for I/O, so that a socket's memory is part of the test.
inline constexpr Bytes bytes_pinned_at_once = 64 * MiB;

// A job of the worker: all devices at once, and then each alone. The result is in their order. Takes a second
// or two.
std::vector<SharedLink> copy_at_once(const std::vector<Device>& devices);

}  // namespace copyplan
