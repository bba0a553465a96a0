#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "planner/model/strategy.hpp"

namespace copyplan {

enum class DeviceKind { gpu, integrated, cpu };
constexpr auto names_of(DeviceKind /*tag*/) { return spelled("gpu", "integrated", "cpu"); }

// Raised when older profiles should be measured again.
inline constexpr int current_probe_version = 2;

// What, beside the device itself, a profile holds true for.
struct Fingerprint {
  std::string driver;
  std::string link;  // The maximum, such as "PCIe 5 x16": an idle link may drop lower. Empty if unknown.
  std::string cpu;
  std::string kernel;
  int probe_version = current_probe_version;
  bool operator==(const Fingerprint&) const = default;
};

struct Device {
  // "API-UUID". It survives renumbering, and is the same in every process on the host.
  std::string id;
  Api api = Api::cuda;
  int ordinal = 0;  // Among its API's devices, as the process that found it counts them.
  DeviceKind kind = DeviceKind::gpu;
  std::string name;
  std::string uuid;         // Lower case, 8-4-4-4-12. Derived from the names where the driver has none.
  std::string pci_address;  // Lower case, "0000:3b:00.0", or empty.
  Bytes memory_bytes = 0;
  Bytes max_allocation_bytes = 0;
  int numa_node = -1;
  Fingerprint fingerprint;
  bool operator==(const Device&) const = default;
};

// Such as "cuda:0".
inline std::string label_of(const Device& device) {
  return std::string{name_of(device.api)} + ':' + std::to_string(device.ordinal);
}

// The index of the device that a label, id, UUID or PCI address names. An empty selector picks the first GPU
// of the most preferred API, else any device. Throws bad_input or no_such_device.
std::size_t select_device(std::span<const Device> devices, std::string_view selector);

// Whether they are one piece of hardware, as a GPU is that two APIs offer, or two of its MIG instances.
bool same_card(const Device& a, const Device& b);

// The GPUs, each once, under its most preferred API. Integrated ones count only where there is no other.
std::vector<Device> gpu_cards(std::span<const Device> devices);

// What changed, such as "the driver changed from 570.86 to 580.65". Empty if nothing did.
std::string describe_change(const Fingerprint& before, const Fingerprint& now);

}  // namespace copyplan
