#pragma once

#include <stop_token>
#include <string>

#include "probes/prober.hpp"

// Whether a device may be measured now, and whether it needs to be.
namespace copyplan {

// Who is using it, or nothing if it is free or there is no way to tell.
std::string why_busy(const Prober& prober, const Device& device, std::stop_token stop = {});
std::string why_busy(const Occupancy& occupancy);

Occupancy occupancy_of(const Prober& prober, const Device& device, std::stop_token stop = {});

// How a spot check differs from the profile by more than `tolerance`, or nothing.
std::string describe_drift(const Profile& profile, const Readings& now, double tolerance);

}  // namespace copyplan
