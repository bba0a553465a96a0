#pragma once

#include <string>

#include "probes/prober.hpp"

// Who is using a device.
namespace copyplan {

Occupancy occupancy_of(const Prober& prober, const Device& device, const std::stop_token& stop = {});

// Empty if the device is idle, or if there is no way to tell.
std::string why_busy(const Occupancy& occupancy);

struct DeviceUsers {
  int own = 0;       // Processes that started this command, and are taken to be waiting for it.
  Occupancy others;  // Someone else's.
};

// The driver may number processes as the host does, or not at all, so a caller also counts as one of the
// users if it says in COPYPLAN_CALLER_DEVICES that it holds the device, or else if it has a context on some
// NVIDIA GPU.
DeviceUsers classify_users(const Occupancy& occupancy, const Device& device);

}  // namespace copyplan
