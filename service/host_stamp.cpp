#include "service/host_stamp.hpp"

#include <glob.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <cstdlib>
#include <vector>

#include <fmt/core.h>

#include "store/digest.hpp"

namespace copyplan {
namespace {

constexpr std::array telling_files{"/proc/sys/kernel/random/boot_id", "/sys/module/nvidia/version",
                                   "/sys/devices/system/cpu/online",
                                   "/proc/self/cgroup"};  // A scheduler's cgroup hides other jobs' devices.

constexpr std::array telling_names{"/dev/nvidia[0-9]*", "/dev/dri/render*", "/dev/kfd",
                                   "/sys/bus/pci/devices/*",
                                   "/proc/driver/nvidia/capabilities/gpu*/mig/gi*/ci*"};

constexpr std::array<std::string_view, 12> driver_variables{"CUDA_", "NVIDIA_",  "OCL_",  "OPENCL_",
                                                            "POCL_", "RUSTICL_", "ROCR_", "HIP_",
                                                            "HSA_",  "GPU_",     "ZE_",   "LD_LIBRARY_PATH="};

std::vector<std::string> paths_like(const std::string& pattern) {
  glob_t found{};
  std::vector<std::string> paths;
  if (glob(pattern.c_str(), 0, nullptr, &found) == 0)
    paths.assign(found.gl_pathv, found.gl_pathv + found.gl_pathc);
  globfree(&found);
  return paths;
}

void add_content(Digest& digest, const char* path) {
  std::FILE* file = std::fopen(path, "re");
  if (file == nullptr) return;
  std::array<char, 4096> text{};
  digest.add({text.data(), std::fread(text.data(), 1, text.size(), file)});
  std::fclose(file);
}

void add_version(Digest& digest, const std::string& path) {
  struct stat facts {};
  if (stat(path.c_str(), &facts) != 0) return;
  digest.add(path);
  digest.add(facts.st_size);
  digest.add(facts.st_ctim.tv_sec);
  digest.add(facts.st_ctim.tv_nsec);
}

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
  for (const char* path : telling_files) add_content(digest, path);
  for (const char* pattern : telling_names) {
    for (const std::string& path : paths_like(pattern)) digest.add(path);
  }
  add_driver_variables(digest);
  add_version(digest, worker);
  add_version(digest, "/etc/ld.so.cache");  // Rewritten whenever a library is installed.
  const char* named = std::getenv("OCL_ICD_VENDORS");
  const std::string vendors = named != nullptr && *named != '\0' ? named : "/etc/OpenCL/vendors";
  add_version(digest, vendors);
  for (const std::string& path : paths_like(vendors + "/*.icd")) add_version(digest, path);
  return fmt::format("{:016x}", digest.value());
}

}  // namespace copyplan
