#include "store/host_identity.hpp"

#include <sys/utsname.h>
#include <unistd.h>

#include <array>
#include <cstdlib>

#include "store/file_digests.hpp"

namespace copyplan {
namespace {

// Only those that choose devices. Frameworks set others, such as CUDA_MODULE_LOADING, while they run.
constexpr std::array choosing_variables{"CUDA_DEVICE_ORDER",  "NVIDIA_VISIBLE_DEVICES", "OCL_ICD_VENDORS",
                                        "OCL_ICD_FILENAMES",  "OPENCL_VENDOR_PATH",     "POCL_DEVICES",
                                        "RUSTICL_ENABLE",     "ROCR_VISIBLE_DEVICES",   "HIP_VISIBLE_DEVICES",
                                        "GPU_DEVICE_ORDINAL", "ZE_AFFINITY_MASK"};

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

}  // namespace

HostIdentity HostIdentity::current() {
  Digest host;
  host.add(system_names().nodename);
  Digest visibility;
  for (const char* name : choosing_variables) {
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

}  // namespace copyplan
