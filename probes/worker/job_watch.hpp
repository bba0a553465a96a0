#pragma once

#include <functional>
#include <string>

#include "probes/jobs.hpp"

namespace copyplan {

// Looks out for someone's job until the process ends, and calls `yield` once, with what it saw. It has a
// thread of its own, since one step of a probe can take seconds.
void watch_for_jobs(Device device, ProbeSettings settings, std::function<void(const std::string&)> yield);

}  // namespace copyplan
