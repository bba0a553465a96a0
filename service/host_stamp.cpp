#include "service/host_stamp.hpp"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <vector>

#include "store/file_digests.hpp"
#include "store/host_identity.hpp"

namespace copyplan {
namespace {

constexpr std::array telling_files{"/proc/sys/kernel/random/boot_id", "/sys/devices/system/cpu/online",
                                   "/proc/self/cgroup"};  // A scheduler's cgroup hides other jobs' devices.

constexpr std::array telling_names{"/dev/nvidia[0-9]*", "/dev/dri/render*", "/dev/kfd",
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

std::string host_stamp(const std::string& worker) {
  Digest digest;
  for (const char* path : telling_files) digest.add(start_of_file(path));
  for (const char* pattern : telling_names) {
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
