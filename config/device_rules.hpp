#pragma once

#include <string_view>

#include "planner/model/device.hpp"

namespace copyplan {

// For DeviceRule::match. Throws bad_input if it could never name a device.
bool rule_matches(std::string_view match, const Device& device);

}  // namespace copyplan
