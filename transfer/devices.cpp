#include "transfer/devices.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "transfer/cuda/api.hpp"
#include "transfer/host/topology.hpp"
#include "transfer/opencl/api.hpp"

namespace copyplan {
namespace {

struct EntryPoints {
  Api api;
  std::vector<Device> (*list_devices)();
  std::shared_ptr<ProbeBackend> (*open)(int ordinal);
};

constexpr std::array backends{
    EntryPoints{Api::cuda, cuda::list_devices, cuda::open},
    EntryPoints{Api::opencl, opencl::list_devices, opencl::open},
};
static_assert(backends.size() == names_of(Api{}).size());

const EntryPoints& backend_of(Api api) { return *std::ranges::find(backends, api, &EntryPoints::api); }

}  // namespace

std::vector<Device> list_devices(Api api) { return backend_of(api).list_devices(); }

std::shared_ptr<ProbeBackend> open_backend(const Device& device) {
  return backend_of(device.api).open(device.ordinal);
}

Uuid uuid_from_text(std::string_view text) {
  // FNV-1a, run on over the text once per byte. Stored profiles are keyed by this, so it must not change.
  Uuid uuid{};
  std::uint64_t hash = 0xcbf29ce484222325;
  for (unsigned char& byte : uuid) {
    for (const char letter : text) hash = (hash ^ static_cast<unsigned char>(letter)) * 0x100000001b3;
    byte = static_cast<unsigned char>(hash >> 56);
  }
  return uuid;
}

void set_uuid(Device& device, const Uuid& uuid) {
  device.uuid.clear();
  for (std::size_t i = 0; i < uuid.size(); ++i) {
    if (i == 4 || i == 6 || i == 8 || i == 10) device.uuid += '-';
    device.uuid += fmt::format("{:02x}", uuid[i]);
  }
  device.id = fmt::format("{}-{}", name_of(device.api), device.uuid);
}

void set_pci_address(Device& device, unsigned domain, unsigned bus, unsigned slot, unsigned function) {
  device.pci_address = fmt::format("{:04x}:{:02x}:{:02x}.{:x}", domain, bus, slot, function);
  device.numa_node = Topology{}.node_of(device.pci_address);
}

}  // namespace copyplan
