#include "transfer/cuda/driver.hpp"

#include <fmt/core.h>

#include <cstring>

#include "base/error.hpp"
#include "transfer/cuda/api.hpp"
#include "transfer/devices.hpp"

namespace copyplan::cuda {

std::string explain(const Driver& api, CUresult result) {
  const char* name = nullptr;
  const char* text = nullptr;
  api.cuGetErrorName(result, &name);
  api.cuGetErrorString(result, &text);
  return fmt::format("{} ({})", text ? text : "unknown error", name ? name : std::to_string(result));
}

namespace {

const Driver* load_driver() {
  Driver api;
  if (const CUresult result = api.cuInit(0); result != CUDA_SUCCESS) {
    const std::string message = "CUDA cannot start: " + explain(api, result);
    if (result == CUDA_ERROR_NO_DEVICE || result == CUDA_ERROR_STUB_LIBRARY)
      throw Exception{Failure::no_such_device, message};
    throw DriverNotReady{message};
  }
  return new Driver{std::move(api)};  // Never destroyed, so that it serves other static destructors.
}

}  // namespace

const Driver& driver() {
  static const Driver* const loaded = load_driver();
  return *loaded;
}

void fail(CUresult result, const char* doing) {
  const bool callers_fault = result == CUDA_ERROR_INVALID_VALUE || result == CUDA_ERROR_INVALID_HANDLE;
  throw Exception{callers_fault ? Failure::bad_input : Failure::failed,
                  fmt::format("cannot {}: {}", doing, explain(driver(), result))};
}

CUdevice device_at(int ordinal) {
  CUdevice device = 0;
  if (driver().cuDeviceGet(&device, ordinal) != CUDA_SUCCESS) {
    throw Exception{Failure::no_such_device, fmt::format("this process sees no CUDA device {}", ordinal)};
  }
  return device;
}

int attribute(CUdevice device, CUdevice_attribute which) {
  int value = 0;
  check(driver().cuDeviceGetAttribute(&value, which, device), "read a device attribute");
  return value;
}

Device describe(int ordinal) {
  const Driver& api = driver();
  const CUdevice handle = device_at(ordinal);
  Device device{.api = Api::cuda, .ordinal = ordinal};
  device.kind = attribute(handle, CU_DEVICE_ATTRIBUTE_INTEGRATED) ? DeviceKind::integrated : DeviceKind::gpu;

  std::array<char, 256> name{};
  check(api.cuDeviceGetName(name.data(), name.size() - 1, handle), "read the device's name");
  device.name = name.data();

  CUuuid raw{};
  check(api.cuDeviceGetUuid_v2(&raw, handle), "read the device's UUID");
  Uuid uuid{};
  std::memcpy(uuid.data(), raw.bytes, uuid.size());
  set_uuid(device, uuid);
  const int domain = attribute(handle, CU_DEVICE_ATTRIBUTE_PCI_DOMAIN_ID);
  const int bus = attribute(handle, CU_DEVICE_ATTRIBUTE_PCI_BUS_ID);
  const int slot = attribute(handle, CU_DEVICE_ATTRIBUTE_PCI_DEVICE_ID);
  // A Jetson's GPU is not on PCI and gives zeros, which are the address of the host's own bridge.
  if (domain != 0 || bus != 0 || slot != 0) set_pci_address(device, domain, bus, slot, 0);

  check(api.cuDeviceTotalMem(&device.memory_bytes, handle), "read the device's memory size");
  device.max_allocation_bytes = device.memory_bytes;

  int version = 0;
  check(api.cuDriverGetVersion(&version), "read the driver's version");
  device.fingerprint.driver = fmt::format("CUDA {}.{}", version / 1000, version % 1000 / 10);
  return device;
}

std::vector<Device> list_devices() {
  int count = 0;
  check(driver().cuDeviceGetCount(&count), "count the CUDA devices");
  if (count == 0) throw Exception{Failure::no_such_device, "NVIDIA's driver is installed, but shows no GPU"};
  std::vector<Device> devices(count);
  for (int ordinal = 0; ordinal < count; ++ordinal) devices[ordinal] = describe(ordinal);
  return devices;
}

int ordinal_of(const void* device_pointer) {
  int ordinal = -1;
  unsigned type = 0;
  std::array asked{CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, CU_POINTER_ATTRIBUTE_MEMORY_TYPE};
  std::array<void*, 2> answers{&ordinal, &type};
  check(driver().cuPointerGetAttributes(asked.size(), asked.data(), answers.data(),
                                        reinterpret_cast<CUdeviceptr>(device_pointer)),
        "look up a device pointer");
  if (type != CU_MEMORYTYPE_DEVICE) {
    throw Exception{Failure::bad_input, fmt::format("{} is not CUDA device memory", device_pointer)};
  }
  return ordinal;
}

}  // namespace copyplan::cuda
