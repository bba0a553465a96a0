#pragma once

#include <span>
#include <stop_token>
#include <string>
#include <vector>

#include "base/error.hpp"
#include "probes/prober.hpp"

// Whether a device may be measured now, and whether it needs to be.
namespace copyplan {

// Who is using it, or nothing if it is free or there is no way to tell.
std::string why_busy(const Prober& prober, const Device& device, const std::stop_token& stop = {});
std::string why_busy(const Occupancy& occupancy);

Occupancy occupancy_of(const Prober& prober, const Device& device, const std::stop_token& stop = {});

// A job that started beside a probe would fail, and no yielding is quick enough for that.
inline constexpr const char* exclusive_mode_reason =
    "it is in exclusive-process mode, where a probe could lock a job out; `copyplan probe` measures it";

// Whether a worker ended to make way for a job.
inline bool has_yielded(const Exception& error) { return error.failure() == Failure::not_ready; }

// One device for each of the host's other cards.
std::vector<Device> neighbours_of(const Device& device, std::span<const Device> all);

// How a spot check differs from the profile by more than `tolerance`, or nothing.
std::string describe_drift(const Profile& profile, const Readings& now, double tolerance);

}  // namespace copyplan
