#pragma once

#include <functional>
#include <string>

#include "probes/jobs.hpp"

// What a worker sets up in its own process before it starts its job.
namespace copyplan {

// Kills its process group, a driver's compiler included, once the other end of the socket is closed.
void die_with_parent(int socket);

// Where memory runs out, the kernel should take the probe and not someone's job.
void volunteer_for_oom_killer();

// PoCL reports no device unless it can write to a cache folder, and a service's user has no home.
void provide_cache_folder();

// Looks out for someone's job until the process ends, and calls `yield` once, with what it saw. It has a
// thread of its own, since one step of a probe can take seconds.
void watch_for_jobs(Device device, ProbeSettings settings, std::function<void(const std::string&)> yield);

}  // namespace copyplan
