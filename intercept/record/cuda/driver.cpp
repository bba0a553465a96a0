#include "intercept/record/cuda/driver.hpp"

#include <bit>

#include "intercept/record/job.hpp"

namespace copyplan::intercept::cuda {
namespace {

using record::HostMemory;

// By ordinal.
constinit std::array<std::atomic<KnownDevice>, 64> known_devices{};

KnownDevice describe(CUdevice device) {
  decltype(record::DeviceRow::name) name{};
  CUuuid uuid{};
  int shares = 0;
  ask.device_name(name.data(), static_cast<int>(name.size() - 1), device);
  ask.device_uuid(&uuid, device);
  ask.device_attribute(&shares, CU_DEVICE_ATTRIBUTE_PAGEABLE_MEMORY_ACCESS_USES_HOST_PAGE_TABLES, device);
  return {record::device_index(Api::cuda, name.data(), std::bit_cast<std::array<unsigned char, 16>>(uuid)),
          shares != 0};
}

// Only the first `count` attributes are asked for.
Allocation look_up(CUdeviceptr address, unsigned count) {
  unsigned type = 0;
  unsigned managed = 0;
  CUdeviceptr start = 0;
  std::size_t size = 0;
  std::array asked{CU_POINTER_ATTRIBUTE_MEMORY_TYPE, CU_POINTER_ATTRIBUTE_IS_MANAGED,
                   CU_POINTER_ATTRIBUTE_RANGE_START_ADDR, CU_POINTER_ATTRIBUTE_RANGE_SIZE};
  std::array<void*, 4> answers{&type, &managed, &start, &size};
  if (ask.pointer_attributes(count, asked.data(), answers.data(), address) != CUDA_SUCCESS) return {};
  return {managed != 0                 ? HostMemory::managed
          : type == 0                  ? HostMemory::pageable
          : type == CU_MEMORYTYPE_HOST ? HostMemory::pinned
                                       : HostMemory::unknown,
          address - start < size ? size - (address - start) : 0};
}

}  // namespace

constinit Questions ask;

KnownDevice current_device() {
  CUdevice device = 0;
  if (ask.current_device(&device) != CUDA_SUCCESS) return {};
  if (static_cast<std::size_t>(device) >= known_devices.size()) return describe(device);
  KnownDevice known = known_devices[device].load(std::memory_order_relaxed);
  if (known.row == 0) known_devices[device] = known = describe(device);
  return known;
}

HostMemory memory_at(CUdeviceptr address) { return look_up(address, 2).memory; }
Allocation allocation_at(CUdeviceptr address) { return look_up(address, 4); }

std::size_t element_bytes(CUarray array) {
  CUDA_ARRAY3D_DESCRIPTOR described{};
  if (ask.array_descriptor(&described, array) != CUDA_SUCCESS) return 1;
  switch (described.Format) {
    case CU_AD_FORMAT_UNSIGNED_INT8:
    case CU_AD_FORMAT_SIGNED_INT8:
      return described.NumChannels;
    case CU_AD_FORMAT_UNSIGNED_INT16:
    case CU_AD_FORMAT_SIGNED_INT16:
    case CU_AD_FORMAT_HALF:
      return std::size_t{2} * described.NumChannels;
    case CU_AD_FORMAT_UNSIGNED_INT32:
    case CU_AD_FORMAT_SIGNED_INT32:
    case CU_AD_FORMAT_FLOAT:
      return std::size_t{4} * described.NumChannels;
    default:
      return 1;
  }
}

}  // namespace copyplan::intercept::cuda
