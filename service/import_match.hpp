#pragma once

#include <span>
#include <vector>

#include "ipc/service.hpp"
#include "store/records.hpp"

namespace copyplan {

// Which profile goes to which of the devices. Throws bad_input where the hardware differs and `force` is not
// set, or if no profile has a place. With `one_device`, the profiles that are not needed are passed over.
std::vector<StoredProfile> match_import(std::span<const Profile> profiles, std::span<const Device> devices,
                                        bool one_device, bool force);

}  // namespace copyplan
