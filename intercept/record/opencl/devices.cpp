#include "intercept/record/opencl/devices.hpp"

#include <bit>

#include "intercept/record/job.hpp"

namespace copyplan::intercept::opencl {
namespace {

constexpr cl_device_info device_uuid = 0x106A;  // Of cl_khr_device_uuid.

constinit Memo<256> known_devices;

KnownDevice describe(cl_device_id device) {
  if (!device) return {};
  const std::uint64_t key = mix(0, reinterpret_cast<record::Address>(device));
  if (const auto known = known_devices.find(key))
    return std::bit_cast<KnownDevice>(static_cast<std::uint16_t>(*known));
  auto name = info<std::array<char, 1024>>(ask.device_info, device, CL_DEVICE_NAME);
  name.back() = 0;
  const auto uuid = info<std::array<unsigned char, 16>>(ask.device_info, device, device_uuid);
  const KnownDevice found{record::device_index(Api::opencl, name.data(), uuid),
                          info<cl_bool>(ask.device_info, device, CL_DEVICE_HOST_UNIFIED_MEMORY) == CL_TRUE};
  known_devices.put(key, std::bit_cast<std::uint16_t>(found));
  return found;
}

}  // namespace

KnownDevice device_of(cl_command_queue queue) {
  return describe(info<cl_device_id>(ask.queue_info, queue, CL_QUEUE_DEVICE));
}

KnownDevice first_device_of(cl_context context) {
  return describe(info<std::array<cl_device_id, 64>>(ask.context_info, context, CL_CONTEXT_DEVICES).front());
}

}  // namespace copyplan::intercept::opencl
