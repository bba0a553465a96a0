#include "probes/discovery/discovery.hpp"

#include <sys/utsname.h>

#include <algorithm>
#include <cstdlib>

#include <fmt/core.h>

#include "base/error.hpp"
#include "base/pci_slot.hpp"
#include "transfer/devices.hpp"
#include "transfer/host/topology.hpp"
#include "transfer/probe_backend.hpp"

namespace copyplan {
namespace {

Device fingerprinted(Device device) {
  const Nvml nvml{device};
  Fingerprint& print = device.fingerprint;
  print.driver = nvml.driver_version().value_or(print.driver);
  if (const LinkState link = read_link(device, nvml); link.max_generation > 0) {
    print.link = fmt::format("PCIe {} x{}", link.max_generation, link.max_width);
  }
  utsname system{};
  uname(&system);
  print.kernel = system.release;
  const Topology host;
  print.cpu = host.field_of("/proc/cpuinfo", "model name");
  // Arm kernels give a part number and no name.
  if (print.cpu.empty())
    print.cpu = fmt::format("{} {}", system.machine, host.field_of("/proc/cpuinfo", "CPU part"));
  return device;
}

}  // namespace

Discovery discover_devices() {
  Discovery found;
  for (const ApiTraits& row : apis) {
    try {
      for (const Device& device : list_devices(row.api)) found.devices.push_back(fingerprinted(device));
    } catch (const DriverNotReady& error) {
      found.problems.emplace_back(error.what());
      found.incomplete = true;
    } catch (const Exception& error) {
      found.problems.emplace_back(error.what());
    }
  }
  return found;
}

Device find_again(const Device& device) {
  for (const Device& present : list_devices(device.api)) {
    if (present.id == device.id) return fingerprinted(present);
  }
  throw Exception{Failure::no_such_device, fmt::format("the device {} is not on this host", device.id)};
}

Occupancy read_occupancy(const Device& device) {
  if (auto listed = Nvml{device}.occupancy()) return std::move(*listed);
  return device.kind == DeviceKind::cpu ? Occupancy{} : occupancy_in_kernel(device.pci_address);
}

LinkState link_in_sysfs(const std::string& pci_address, const std::string& root) {
  if (pci_address.empty()) return {};
  const std::string card = card_end_of_slot(root + "/sys/bus/pci/devices/" + pci_address);
  const auto number = [&](const std::string& name) {
    return std::atoi(Topology{}.line_of(card + name).c_str());
  };
  const auto most = [&](int (*meaning)(int), const std::string& name) {
    const int own = meaning(number("/" + name));
    const int port = meaning(number("/../" + name));
    return port > 0 ? std::min(own, port) : own;
  };
  return {pcie_generation(number("/current_link_speed")), pcie_lanes(number("/current_link_width")),
          most(pcie_generation, "max_link_speed"), most(pcie_lanes, "max_link_width")};
}

}  // namespace copyplan
