#pragma once

#include <string>

#include "probes/jobs.hpp"

namespace copyplan {

struct DeviceUsers {
  int own = 0;       // Processes that started this command, and are taken to be waiting for it.
  Occupancy others;  // Someone else's.
};

// The driver may number processes as the host does, or not at all, so a caller also counts as one of the
// users if it says in COPYPLAN_CALLER_DEVICES that it holds the device, or else if it has a context on some
// NVIDIA GPU.
DeviceUsers sort_users(const Occupancy& occupancy, const Device& device);

}  // namespace copyplan
