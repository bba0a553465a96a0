#include "probes/discovery/discovery.hpp"

#include <fmt/core.h>
#include <sys/utsname.h>

#include "base/error.hpp"
#include "probes/discovery/link.hpp"
#include "transfer/devices.hpp"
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

Occupancy read_occupancy(const Device& device) { return Nvml{device}.occupancy(); }

}  // namespace copyplan
