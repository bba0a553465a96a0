#pragma once

#include <memory>
#include <string>

#include "planner/model/profile.hpp"

// A profile is the host's, and a process may have only part of the host. `cpus` is how many threads the
// caller can run at once near the device.
namespace copyplan {

// Why a probe with this caller's CPUs would tell more, or nothing.
std::string measured_with_too_few(const Profile& profile, int cpus, const Policy& policy);

// Advises no more threads than the caller can have. With `may_be_stale`, which is for profiles that the
// caller could replace, one measured with too few is labelled so. Returns `served` itself if neither applies.
std::shared_ptr<const ServedProfile> fit_to_caller(std::shared_ptr<const ServedProfile> served, int cpus,
                                                   bool may_be_stale);

}  // namespace copyplan
