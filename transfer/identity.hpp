#pragma once

#include <array>
#include <string_view>

#include "planner/model/device.hpp"

namespace copyplan {

using Uuid = std::array<unsigned char, 16>;

// For a device whose driver gives none: the same text gives the same UUID in every process.
Uuid uuid_from_text(std::string_view text);

// Both also set what follows from them: the id, and the NUMA node.
void set_uuid(Device& device, const Uuid& uuid);
void set_pci_address(Device& device, unsigned domain, unsigned bus, unsigned slot, unsigned function);

}  // namespace copyplan
