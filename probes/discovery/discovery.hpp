#pragma once

#include "probes/jobs.hpp"

namespace copyplan {

// The device with the same id as it is now, with its whole fingerprint. Throws no_such_device.
Device find_again(const Device& device);

}  // namespace copyplan
