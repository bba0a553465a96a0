#include <algorithm>

#include "transfer/cuda/api.hpp"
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

}  // namespace copyplan
