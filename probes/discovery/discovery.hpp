#pragma once

#include <optional>
#include <string>

#include "probes/jobs.hpp"

namespace copyplan {

// The device with the same id as it is now, with its whole fingerprint. Throws no_such_device.
Device find_again(const Device& device);

// What NVIDIA's management library says of a device, through either API. It opens no context.
class Nvml {
 public:
  // Never throws: without the library, or for another vendor's device, all answers are "unknown".
  explicit Nvml(const Device& device);

  std::optional<std::string> driver_version() const;
  std::optional<LinkState> link() const;
  std::optional<Occupancy> occupancy() const;

 private:
  struct Library;
  const Library* library_ = nullptr;
  void* handle_ = nullptr;
};

// What the kernel says of a GPU's users, for a device that NVML does not know. Tests pass a root.
Occupancy occupancy_in_kernel(const std::string& pci_address, const std::string& root = {});

// The slot's, for any vendor. The maximum is what both the card and the port can do. Tests pass a root.
LinkState link_in_sysfs(const std::string& pci_address, const std::string& root = {});

inline LinkState read_link(const Device& device, const Nvml& nvml) {
  if (device.kind != DeviceKind::gpu) return {};
  return nvml.link().value_or(link_in_sysfs(device.pci_address));
}

}  // namespace copyplan
