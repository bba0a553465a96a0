#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "contexts.hpp"
#include "entry.hpp"

namespace simulated_cuda {
namespace {

int number_from_environment(const char* name, int otherwise) {
  const char* text = std::getenv(name);
  return text ? static_cast<int>(std::strtol(text, nullptr, 10)) : otherwise;
}

void initialise(unsigned flags) {
  require(flags == 0);
  if (state().devices > 0) return;
  static int attempts = 0;
  require(++attempts > number_from_environment("COPYPLAN_SIMULATED_INIT_FAILURES", 0),
          CUDA_ERROR_SYSTEM_NOT_READY);
  state().devices = std::clamp(number_from_environment("COPYPLAN_SIMULATED_DEVICES", 1), 0, max_devices);
  require(state().devices > 0, CUDA_ERROR_NO_DEVICE);
}

int device_attribute(CUdevice_attribute which, CUdevice device) {
  const int attributes = edition().version < 11000   ? 106
                         : edition().version < 12000 ? 120
                                                     : CU_DEVICE_ATTRIBUTE_MAX;
  require(which > 0 && which < attributes);
  const bool integrated = edition().integrated;
  switch (which) {
    case CU_DEVICE_ATTRIBUTE_INTEGRATED:
      return integrated;
    case CU_DEVICE_ATTRIBUTE_MAX_PITCH:
      return max_pitch;
    case CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK:
      return 1024;
    case CU_DEVICE_ATTRIBUTE_WARP_SIZE:
      return 32;
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR:
      return 9;
    case CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT:
    case CU_DEVICE_ATTRIBUTE_ASYNC_ENGINE_COUNT:
      return 2;
    // A domain that hosts do not have, so that no real device's sysfs entries are taken for this one's.
    case CU_DEVICE_ATTRIBUTE_PCI_DOMAIN_ID:
      return integrated ? 0 : 0xfffe;
    case CU_DEVICE_ATTRIBUTE_PCI_BUS_ID:
      return integrated ? 0 : 1 + device;
    case CU_DEVICE_ATTRIBUTE_UNIFIED_ADDRESSING:
    case CU_DEVICE_ATTRIBUTE_CAN_MAP_HOST_MEMORY:
    case CU_DEVICE_ATTRIBUTE_CONCURRENT_KERNELS:
    case CU_DEVICE_ATTRIBUTE_MANAGED_MEMORY:
      return 1;
    case CU_DEVICE_ATTRIBUTE_HOST_REGISTER_SUPPORTED:
    case CU_DEVICE_ATTRIBUTE_READ_ONLY_HOST_REGISTER_SUPPORTED:
      return !integrated;
    case CU_DEVICE_ATTRIBUTE_CAN_USE_HOST_POINTER_FOR_REGISTERED_MEM:
    case CU_DEVICE_ATTRIBUTE_CONCURRENT_MANAGED_ACCESS:
      return !integrated && !edition().wsl2;
    default:
      return 0;
  }
}

CUuuid uuid_of(CUdevice device) {
  CUuuid uuid{};
  std::memset(uuid.bytes, 0x51, sizeof uuid.bytes);
  uuid.bytes[0] = uuid.bytes[15] = static_cast<char>(0x50 + valid_device(device));
  return uuid;
}

}  // namespace

ENTRY(cuInit, , 2000, (unsigned flags), initialise(flags));
ENTRY(cuDriverGetVersion, , 2020, (int* version), output(version) = edition().version);
ENTRY(cuDeviceGetCount, , 2000, (int* count), output(count) = state().devices);
ENTRY(cuDeviceGet, , 2000, (CUdevice * device, int ordinal), output(device) = valid_device(ordinal));
ENTRY(cuDeviceGetUuid, , 9020, (CUuuid * uuid, CUdevice device), output(uuid) = uuid_of(device));
ENTRY(cuDeviceGetUuid, _v2, 11040, (CUuuid * uuid, CUdevice device), output(uuid) = uuid_of(device));
ENTRY(cuDeviceGetAttribute, , 2000, (int* value, CUdevice_attribute which, CUdevice device),
      output(value) = device_attribute(which, valid_device(device)));
ENTRY(cuDeviceGetName, , 2000, (char* name, int room, CUdevice device), {
  valid_device(device);
  require(name && room > 0);
  std::snprintf(name, room, "Simulated GPU");
});
ENTRY(cuDeviceTotalMem, _v2, 3020, (size_t * size, CUdevice device), {
  valid_device(device);
  output(size) = device_bytes;
});

}  // namespace simulated_cuda
