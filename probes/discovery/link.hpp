#pragma once

#include "planner/model/readings.hpp"
#include "probes/discovery/nvml.hpp"
#include "transfer/host/topology.hpp"

namespace copyplan {

// For any vendor. The maximum is what both the device and the port above it can do.
LinkState link_in_sysfs(const Topology& host, const std::string& pci_address);

inline LinkState read_link(const Device& device, const Nvml& nvml) {
  if (device.kind != DeviceKind::gpu) return {};
  return nvml.link().value_or(link_in_sysfs(Topology{}, device.pci_address));
}

}  // namespace copyplan
