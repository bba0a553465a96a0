#pragma once

#include "planner/model/readings.hpp"
#include "probes/discovery/nvml.hpp"
#include "transfer/host/topology.hpp"

namespace copyplan {

// The slot's, for any vendor. The maximum is what both the card and the port can do. Tests pass a root.
LinkState link_in_sysfs(const std::string& pci_address, const std::string& root = {});

inline LinkState read_link(const Device& device, const Nvml& nvml) {
  if (device.kind != DeviceKind::gpu) return {};
  return nvml.link().value_or(link_in_sysfs(device.pci_address));
}

}  // namespace copyplan
