#include "probes/discovery/discovery.hpp"

#include <fmt/core.h>
#include <sys/stat.h>

#include <array>
#include <vector>

#include "base/error.hpp"
#include "transfer/shared_library.hpp"

namespace copyplan {
namespace {

// NVML lists only the processes of the caller's PID namespace. The kernel gives the first a fixed number.
bool sees_every_process() {
  constexpr ino_t first_namespace = 0xEFFFFFFC;
  struct stat facts {};
  return stat("/proc/self/ns/pid", &facts) == 0 && facts.st_ino == first_namespace;
}

}  // namespace

// Declared here because a toolkit may come without nvml.h. Each call returns zero for success.
struct Nvml::Library {
  struct Process {
    unsigned pid;
    unsigned long long memory_bytes;
    unsigned gpu_instance;
    unsigned compute_instance;
  };
  struct Memory {
    unsigned version = sizeof(Memory) | 2U << 24;
    unsigned long long total = 0;
    unsigned long long reserved = 0;
    unsigned long long free = 0;
    unsigned long long used = 0;
  };
  struct Load {
    unsigned kernels;
    unsigned memory;
  };
  using Lookup = int(const char*, void**);
  using Processes = int(void*, unsigned*, Process*);

  SharedLibrary library{"libnvidia-ml.so.1", "only NVIDIA's driver tells which processes use a device"};
  int (*init)() = library.required<int()>("nvmlInit_v2");
  const char* (*error_text)(int) = library.required<const char*(int)>("nvmlErrorString");
  int (*driver_version)(char*,
                        unsigned) = library.required<int(char*, unsigned)>("nvmlSystemGetDriverVersion");
  Lookup* by_uuid = library.required<Lookup>("nvmlDeviceGetHandleByUUID");
  // CUDA 11.4's driver has only the second version, which fills the same rows.
  Processes* processes = library.required<Processes>("nvmlDeviceGetComputeRunningProcesses_v3",
                                                     "nvmlDeviceGetComputeRunningProcesses_v2");
  int status = init();

  // For what some editions of the library lack.
  template <class... Arguments>
  bool try_call(const char* name, Arguments... arguments) const {
    auto* const call = library.optional<int(Arguments...)>(name);
    return call != nullptr && call(arguments...) == 0;
  }

  unsigned number(const char* name, void* handle) const {
    unsigned value = 0;
    return try_call(name, handle, &value) ? value : 0;
  }

  // Returns the status, and leaves the list empty on failure.
  int list_processes(void* handle, std::vector<Process>& list) const {
    list.resize(1024);
    auto count = static_cast<unsigned>(list.size());
    const int result = processes(handle, &count, list.data());
    list.resize(result == 0 ? count : 0);
    return result;
  }

  std::optional<Bytes> used_bytes(void* handle) const {
    Memory memory;
    return try_call("nvmlDeviceGetMemoryInfo_v2", handle, &memory) ? std::optional<Bytes>{memory.used}
                                                                   : std::nullopt;
  }

  // A desktop holds any amount of memory, and is no job.
  bool draws_a_desktop(void* handle) const {
    std::vector<Process> list(256);
    auto count = static_cast<unsigned>(list.size());
    return number("nvmlDeviceGetDisplayActive", handle) != 0 ||
           (try_call("nvmlDeviceGetGraphicsRunningProcesses_v3", handle, &count, list.data()) && count > 0);
  }

  bool sibling_in_use(void* card, void* instance) const {
    const unsigned own_slice = number("nvmlDeviceGetGpuInstanceId", instance);
    const unsigned own_part = number("nvmlDeviceGetComputeInstanceId", instance);
    for (unsigned i = 0, most = number("nvmlDeviceGetMaxMigDeviceCount", card); i < most; ++i) {
      void* other = nullptr;
      if (!try_call("nvmlDeviceGetMigDeviceHandleByIndex", card, i, &other)) continue;
      // The compute instances of one GPU instance share its memory.
      const bool same_memory = number("nvmlDeviceGetGpuInstanceId", other) == own_slice;
      if (same_memory && number("nvmlDeviceGetComputeInstanceId", other) == own_part) continue;
      std::vector<Process> list;
      list_processes(other, list);
      if (!list.empty() || (!same_memory && used_bytes(other).value_or(0) > most_idle_bytes)) return true;
    }
    return false;
  }
};

Nvml::Nvml(const Device& device) {
  if (device.kind == DeviceKind::cpu) return;
  try {
    static const Library loaded;
    library_ = &loaded;
  } catch (const Exception&) {
    return;
  }
  int status = library_->status;
  if (status == 0) {
    status = library_->by_uuid(("GPU-" + device.uuid).c_str(), &handle_);
    if (status != 0) status = library_->by_uuid(("MIG-" + device.uuid).c_str(), &handle_);
  }
  if (status != 0) handle_ = nullptr;
}

std::optional<std::string> Nvml::driver_version() const {
  std::array<char, 96> text{};
  if (!handle_ || library_->driver_version(text.data(), text.size() - 1) != 0) return std::nullopt;
  return text.data();
}

std::optional<LinkState> Nvml::link() const {
  if (!handle_) return std::nullopt;
  const auto read = [&](const char* name) { return static_cast<int>(library_->number(name, handle_)); };
  const LinkState state{read("nvmlDeviceGetCurrPcieLinkGeneration"), read("nvmlDeviceGetCurrPcieLinkWidth"),
                        read("nvmlDeviceGetMaxPcieLinkGeneration"), read("nvmlDeviceGetMaxPcieLinkWidth")};
  return state.max_generation > 0 ? std::optional{state} : std::nullopt;
}

std::optional<Occupancy> Nvml::occupancy() const {
  if (!handle_) return std::nullopt;
  const Library& nvml = *library_;
  // Before the list and after it, so that memory which a listed process takes or frees meanwhile is not
  // taken for another's.
  const auto used_before = nvml.used_bytes(handle_);
  std::vector<Library::Process> list;
  const int status = nvml.list_processes(handle_, list);
  Bytes unlisted = std::min(used_before.value_or(0), nvml.used_bytes(handle_).value_or(0));

  Occupancy users;
  if (status == 0) {
    users.processes = static_cast<int>(list.size());
  } else {
    users.detail = fmt::format("NVML cannot list the processes: {}", nvml.error_text(status));
  }
  for (const Library::Process& process : list) {
    if (users.pids.size() < 8)
      users.detail += fmt::format("{}process {}", users.pids.empty() ? "" : ", ", process.pid);
    users.pids.push_back(static_cast<int>(process.pid));
    unlisted -= std::min<Bytes>(unlisted, process.memory_bytes);  // "Not available" is the largest number.
  }
  constexpr unsigned exclusive_process = 3;
  users.exclusive = nvml.number("nvmlDeviceGetComputeMode", handle_) == exclusive_process;

  void* card = nullptr;
  const bool instance = nvml.try_call("nvmlDeviceGetDeviceHandleFromMigDeviceHandle", handle_, &card);
  users.sibling_in_use = instance && nvml.sibling_in_use(card, handle_);
  if (status == 0 && !instance && sees_every_process()) return users;
  if (used_before && !nvml.draws_a_desktop(handle_)) {
    users.unlisted_bytes = unlisted;
  } else if (Library::Load load{};
             list.empty() && nvml.try_call("nvmlDeviceGetUtilizationRates", handle_, &load)) {
    users.unlisted_load = static_cast<int>(load.kernels);
  }
  return users;
}

}  // namespace copyplan
