#pragma once

#include <array>
#include <string_view>

#include "base/error.hpp"
#include "planner/model/device.hpp"

// What every back end needs to list and identify its devices.
namespace copyplan {

// A driver is installed and cannot start. That may pass, as it does at boot once Fabric Manager is up.
class DriverNotReady : public Exception {
 public:
  explicit DriverNotReady(const std::string& message) : Exception{Failure::no_such_device, message} {}
};

using Uuid = std::array<unsigned char, 16>;

// For a device whose driver gives none: the same text gives the same UUID in every process.
Uuid uuid_from_text(std::string_view text);

// Both also set what follows from them: the id, and the NUMA node.
void set_uuid(Device& device, const Uuid& uuid);
void set_pci_address(Device& device, unsigned domain, unsigned bus, unsigned slot, unsigned function);

}  // namespace copyplan
