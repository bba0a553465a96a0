#pragma once

#include <optional>
#include <vector>

#include "service/overview.hpp"

// Until it is probed, a device may use the profile of another of the same model.
namespace copyplan {

// The sound profiles that were measured on devices like this one, under the same rules. Those of its own
// NUMA node come first.
std::vector<const Profile*> lenders_for(const Overview& overview, const Device& device, const Policy& policy);

// The first of them that the device's own readings agree with, made into a profile of that device.
std::optional<Profile> borrow(const std::vector<const Profile*>& lenders, const Device& device,
                              const Readings& own);

}  // namespace copyplan
