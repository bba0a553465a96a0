#include "transfer/opencl/loader.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "base/error.hpp"
#include "transfer/devices.hpp"
#include "transfer/opencl/api.hpp"

namespace copyplan::opencl {
namespace {

constinit const char* chosen_loader = "libOpenCL.so.1";

const char* status_name(cl_int status) {
#define COPYPLAN_STATUS(name) \
  case name:                  \
    return #name
  switch (status) {
    COPYPLAN_STATUS(CL_DEVICE_NOT_AVAILABLE);
    COPYPLAN_STATUS(CL_COMPILER_NOT_AVAILABLE);
    COPYPLAN_STATUS(CL_MEM_OBJECT_ALLOCATION_FAILURE);
    COPYPLAN_STATUS(CL_OUT_OF_RESOURCES);
    COPYPLAN_STATUS(CL_OUT_OF_HOST_MEMORY);
    COPYPLAN_STATUS(CL_MAP_FAILURE);
    COPYPLAN_STATUS(CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST);
    COPYPLAN_STATUS(CL_INVALID_VALUE);
    COPYPLAN_STATUS(CL_INVALID_DEVICE);
    COPYPLAN_STATUS(CL_INVALID_CONTEXT);
    COPYPLAN_STATUS(CL_INVALID_COMMAND_QUEUE);
    COPYPLAN_STATUS(CL_INVALID_HOST_PTR);
    COPYPLAN_STATUS(CL_INVALID_MEM_OBJECT);
    COPYPLAN_STATUS(CL_INVALID_OPERATION);
    COPYPLAN_STATUS(CL_INVALID_BUFFER_SIZE);
    default:
      return "OpenCL error";
  }
#undef COPYPLAN_STATUS
}

// From cl_khr_device_uuid, cl_khr_pci_bus_info and cl_nv_device_attribute_query.
constexpr cl_device_info uuid_khr = 0x106A;
constexpr cl_device_info pci_bus_info_khr = 0x410F;
constexpr cl_device_info pci_bus_nv = 0x4008;
constexpr cl_device_info pci_slot_nv = 0x4009;
constexpr cl_device_info pci_domain_nv = 0x400A;

std::string device_text(cl_device_id device, cl_device_info name) {
  return text_from([&](auto... rest) { return cl().clGetDeviceInfo(device, name, rest...); });
}

std::vector<cl_device_id> all_handles() {
  // Having no platform, or a platform with no device, is reported as an error.
  cl_uint count = 0;
  if (cl().clGetPlatformIDs(0, nullptr, &count) != CL_SUCCESS || count == 0) return {};
  std::vector<cl_platform_id> platforms(count);
  check(cl().clGetPlatformIDs(count, platforms.data(), nullptr), "list the OpenCL platforms");

  std::vector<cl_device_id> handles;
  for (cl_platform_id platform : platforms) {
    if (cl().clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 0, nullptr, &count) != CL_SUCCESS) continue;
    handles.resize(handles.size() + count);
    check(cl().clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, count, handles.data() + handles.size() - count,
                              nullptr),
          "list the OpenCL devices");
  }
  // Loaders order platforms as they find their files. With GPUs first, opencl:0 is a GPU wherever there is
  // one.
  std::stable_partition(handles.begin(), handles.end(), [](cl_device_id handle) {
    return (device_info<cl_device_type>(handle, CL_DEVICE_TYPE) & CL_DEVICE_TYPE_GPU) != 0;
  });
  return handles;
}

DeviceKind kind_of(cl_device_id handle) {
  if (device_info<cl_device_type>(handle, CL_DEVICE_TYPE) & CL_DEVICE_TYPE_CPU) return DeviceKind::cpu;
  return device_info<cl_bool>(handle, CL_DEVICE_HOST_UNIFIED_MEMORY) ? DeviceKind::integrated
                                                                     : DeviceKind::gpu;
}

std::string platform_and_name(cl_device_id handle) {
  auto* const platform = device_info<cl_platform_id>(handle, CL_DEVICE_PLATFORM);
  return text_from(
             [&](auto... rest) { return cl().clGetPlatformInfo(platform, CL_PLATFORM_NAME, rest...); }) +
         '\n' + device_text(handle, CL_DEVICE_NAME);
}

Device describe_at(const std::vector<cl_device_id>& handles, std::size_t ordinal) {
  cl_device_id handle = handles[ordinal];
  Device device{.api = Api::opencl, .ordinal = static_cast<int>(ordinal), .kind = kind_of(handle)};
  device.name = device_text(handle, CL_DEVICE_NAME);
  device.memory_bytes = device_info<cl_ulong>(handle, CL_DEVICE_GLOBAL_MEM_SIZE);
  device.max_allocation_bytes = device_info<cl_ulong>(handle, CL_DEVICE_MAX_MEM_ALLOC_SIZE);
  device.fingerprint.driver = device_text(handle, CL_DRIVER_VERSION);

  const std::string extensions = device_text(handle, CL_DEVICE_EXTENSIONS);
  const auto has = [&](const char* name) { return extensions.find(name) != std::string::npos; };
  if (has("cl_khr_pci_bus_info")) {
    const auto pci = device_info<std::array<cl_uint, 4>>(handle, pci_bus_info_khr);
    set_pci_address(device, pci[0], pci[1], pci[2], pci[3]);
  } else if (has("cl_nv_device_attribute_query")) {
    const auto slot = device_info<cl_uint>(handle, pci_slot_nv);
    set_pci_address(device, device_info<cl_uint>(handle, pci_domain_nv),
                    device_info<cl_uint>(handle, pci_bus_nv), slot >> 3, slot & 7);
  }

  Uuid uuid = has("cl_khr_device_uuid") ? device_info<Uuid>(handle, uuid_khr) : Uuid{};
  if (uuid == Uuid{}) {
    // Twins are told apart by their addresses, and failing that by their order.
    const std::string name = platform_and_name(handle);
    const auto earlier_twins =
        std::count_if(handles.begin(), handles.begin() + static_cast<long>(ordinal),
                      [&](cl_device_id other) { return platform_and_name(other) == name; });
    uuid = uuid_from_text(name + '\n' +
                          (device.pci_address.empty() ? std::to_string(earlier_twins) : device.pci_address));
  }
  set_uuid(device, uuid);
  return device;
}

}  // namespace

void use_loader(const char* file) { chosen_loader = file; }
const char* loader_file() { return chosen_loader; }

const Loader& cl() {
  static const Loader* const loaded =
      new Loader;  // Never destroyed, so that it serves other static destructors.
  return *loaded;
}

void fail(cl_int status, const char* doing) {
  // The CL_INVALID_ codes start here.
  throw Exception{status <= CL_INVALID_VALUE ? Failure::bad_input : Failure::failed,
                  fmt::format("cannot {}: {} ({})", doing, status_name(status), status)};
}

std::vector<Device> list_devices() {
  const auto handles = all_handles();
  if (handles.empty()) {
    throw Exception{
        Failure::no_such_device,
        "OpenCL has no device: install your GPU's OpenCL driver, or pocl-opencl-icd to use the CPU"};
  }
  std::vector<Device> devices(handles.size());
  for (std::size_t ordinal = 0; ordinal < handles.size(); ++ordinal)
    devices[ordinal] = describe_at(handles, ordinal);
  return devices;
}

Device describe(void* device_id) {
  const auto handles = all_handles();
  // A sub-device shares its parent's link.
  for (auto* handle = static_cast<cl_device_id>(device_id); handle;
       handle = device_info<cl_device_id>(handle, CL_DEVICE_PARENT_DEVICE)) {
    const auto found = std::find(handles.begin(), handles.end(), handle);
    if (found != handles.end()) return describe_at(handles, found - handles.begin());
  }
  throw Exception{Failure::no_such_device, "the cl_device_id is not one of the OpenCL loader's devices"};
}

void* device_at(int ordinal) {
  const auto handles = all_handles();
  if (ordinal < 0 || static_cast<std::size_t>(ordinal) >= handles.size()) {
    throw Exception{Failure::no_such_device, fmt::format("this process sees no OpenCL device {}", ordinal)};
  }
  return handles[ordinal];
}

void* context_of(void* queue) {
  return queue_info<cl_context>(static_cast<cl_command_queue>(queue), CL_QUEUE_CONTEXT);
}

void* device_of(void* queue) {
  return queue_info<cl_device_id>(static_cast<cl_command_queue>(queue), CL_QUEUE_DEVICE);
}

}  // namespace copyplan::opencl
