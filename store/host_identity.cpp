#include "store/host_identity.hpp"

#include <sys/utsname.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <vector>

#include "store/digest.hpp"

namespace copyplan {
namespace {

// Only those that choose devices. Frameworks set others, such as CUDA_MODULE_LOADING, while they run.
constexpr std::array device_selection_variables{
    "CUDA_DEVICE_ORDER",   "NVIDIA_VISIBLE_DEVICES", "OCL_ICD_VENDORS", "OCL_ICD_FILENAMES",
    "OPENCL_VENDOR_PATH",  "POCL_DEVICES",           "RUSTICL_ENABLE",  "ROCR_VISIBLE_DEVICES",
    "HIP_VISIBLE_DEVICES", "GPU_DEVICE_ORDINAL",     "ZE_AFFINITY_MASK"};

constexpr std::array device_nodes{"/dev/nvidia[0-9]*", "/dev/dri/render*", "/dev/kfd"};

constexpr std::array version_files{"/sys/module/nvidia/version", "/proc/driver/nvidia/version",
                                   "/sys/module/amdgpu/version", "/sys/devices/system/cpu/modalias"};

utsname system_names() {
  utsname names{};
  uname(&names);
  return names;
}

void add_links(Digest& digest) {
  for (const std::string& device : paths_like("/sys/bus/pci/devices/*")) {
    // Display controllers and accelerators.
    const std::string kind = start_of_file(device + "/class");
    if (!kind.starts_with("0x03") && !kind.starts_with("0x12")) continue;
    digest.add(device);
    for (const char* name :
         {"/device", "/max_link_speed", "/max_link_width", "/../max_link_speed", "/../max_link_width"}) {
      digest.add(start_of_file(device + name));
    }
  }
}

constexpr std::array stamped_files{"/proc/sys/kernel/random/boot_id", "/sys/devices/system/cpu/online",
                                   "/proc/self/cgroup"};  // A scheduler's cgroup hides other jobs' devices.

constexpr std::array stamped_names{"/dev/nvidia[0-9]*", "/dev/dri/render*", "/dev/kfd",
                                   "/sys/bus/pci/devices/*",
                                   "/proc/driver/nvidia/capabilities/gpu*/mig/gi*/ci*"};

constexpr std::array<std::string_view, 12> driver_variables{"CUDA_", "NVIDIA_",  "OCL_",  "OPENCL_",
                                                            "POCL_", "RUSTICL_", "ROCR_", "HIP_",
                                                            "HSA_",  "GPU_",     "ZE_",   "LD_LIBRARY_PATH="};

void add_driver_variables(Digest& digest) {
  std::vector<std::string_view> entries;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string_view text = *entry;
    if (std::ranges::any_of(driver_variables, [&](auto start) { return text.starts_with(start); })) {
      entries.push_back(text);
    }
  }
  std::ranges::sort(entries);
  for (const std::string_view entry : entries) digest.add(entry);
}

}  // namespace

HostIdentity HostIdentity::current() {
  Digest host;
  host.add(system_names().nodename);
  Digest visibility;
  for (const char* name : device_selection_variables) {
    const char* value = std::getenv(name);
    if (value != nullptr) visibility.add(std::string{name} + '=' + value);
  }
  for (const char* pattern : device_nodes) {
    for (const std::string& node : paths_like(pattern)) {
      // A scheduler's cgroup leaves other jobs' nodes in place, and denies access to them.
      if (access(node.c_str(), R_OK | W_OK) == 0) visibility.add(node);
    }
  }
  HostIdentity identity{as_hex(host), as_hex(visibility), std::nullopt, "/etc/OpenCL/vendors"};
  if (const char* listed = std::getenv("CUDA_VISIBLE_DEVICES")) identity.cuda_visible_devices = listed;
  if (const char* named = std::getenv("OCL_ICD_VENDORS"); named != nullptr && *named != '\0')
    identity.opencl_vendors = named;
  return identity;
}

std::string HostIdentity::drivers() const {
  Digest digest;
  digest.add(system_names().release);
  for (const char* path : version_files) digest.add(start_of_file(path));
  add_file_version(digest, opencl_vendors);
  for (const std::string& path : paths_like(opencl_vendors + "/*.icd")) add_file_version(digest, path);
  add_links(digest);
  return as_hex(digest);
}

std::string host_stamp(const std::string& worker) {
  Digest digest;
  for (const char* path : stamped_files) digest.add(start_of_file(path));
  for (const char* pattern : stamped_names) {
    for (const std::string& path : paths_like(pattern)) digest.add(path);
  }
  add_driver_variables(digest);
  add_file_version(digest, worker);
  add_file_version(digest, "/etc/ld.so.cache");  // Rewritten whenever a library is installed.
  const HostIdentity identity = HostIdentity::current();
  for (const std::string& part : {identity.host, identity.visibility, identity.drivers()}) digest.add(part);
  return as_hex(digest);
}

}  // namespace copyplan
