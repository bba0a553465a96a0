#include "probes/discovery/nvml.hpp"

#include <fmt/core.h>

#include <array>
#include <vector>

#include "base/error.hpp"
#include "transfer/shared_library.hpp"

namespace copyplan {

// Declared here because a toolkit may come without nvml.h. Each call returns zero for success.
struct Nvml::Library {
  struct Process {
    unsigned pid;
    unsigned long long memory_bytes;
    unsigned gpu_instance;
    unsigned compute_instance;
  };
  using Number = int(void*, unsigned*);
  using Lookup = int(const char*, void**);
  using Processes = int(void*, unsigned*, Process*);

  SharedLibrary library{"libnvidia-ml.so.1", "only NVIDIA's driver tells which processes use a device"};
  int (*init)() = library.required<int()>("nvmlInit_v2");
  const char* (*error_text)(int) = library.required<const char*(int)>("nvmlErrorString");
  int (*driver_version)(char*,
                        unsigned) = library.required<int(char*, unsigned)>("nvmlSystemGetDriverVersion");
  Lookup* by_uuid = library.required<Lookup>("nvmlDeviceGetHandleByUUID");
  Number* generation = library.required<Number>("nvmlDeviceGetCurrPcieLinkGeneration");
  Number* width = library.required<Number>("nvmlDeviceGetCurrPcieLinkWidth");
  Number* max_generation = library.required<Number>("nvmlDeviceGetMaxPcieLinkGeneration");
  Number* max_width = library.required<Number>("nvmlDeviceGetMaxPcieLinkWidth");
  Processes* processes = library.required<Processes>("nvmlDeviceGetComputeRunningProcesses_v3");
  int status = init();
};

Nvml::Nvml(const Device& device) {
  if (device.kind == DeviceKind::cpu) {
    why_not_ = "a CPU device has no list of users";
    return;
  }
  try {
    static const Library loaded;
    library_ = &loaded;
  } catch (const Exception& error) {
    why_not_ = error.what();
    return;
  }
  int status = library_->status;
  if (status == 0) {
    status = library_->by_uuid(("GPU-" + device.uuid).c_str(), &handle_);
    if (status != 0) status = library_->by_uuid(("MIG-" + device.uuid).c_str(), &handle_);
  }
  if (status != 0) {
    handle_ = nullptr;
    why_not_ = fmt::format("NVML does not know this device: {}", library_->error_text(status));
  }
}

std::optional<std::string> Nvml::driver_version() const {
  std::array<char, 96> text{};
  if (!handle_ || library_->driver_version(text.data(), text.size() - 1) != 0) return std::nullopt;
  return text.data();
}

std::optional<LinkState> Nvml::link() const {
  if (!handle_) return std::nullopt;
  const auto read = [&](Library::Number* call) {
    unsigned value = 0;
    return call(handle_, &value) == 0 ? static_cast<int>(value) : 0;
  };
  const LinkState state{read(library_->generation), read(library_->width), read(library_->max_generation),
                        read(library_->max_width)};
  return state.max_generation > 0 ? std::optional{state} : std::nullopt;
}

Occupancy Nvml::occupancy() const {
  if (!handle_) return {std::nullopt, why_not_};
  std::vector<Library::Process> list(1024);
  auto count = static_cast<unsigned>(list.size());
  if (const int status = library_->processes(handle_, &count, list.data()); status != 0) {
    return {std::nullopt, fmt::format("NVML cannot list the processes: {}", library_->error_text(status))};
  }
  std::string detail;
  for (unsigned i = 0; i < std::min(count, 8U); ++i) {
    detail += fmt::format("{}process {}", i == 0 ? "" : ", ", list[i].pid);
  }
  std::vector<int> pids(count);
  for (unsigned i = 0; i < count; ++i) pids[i] = static_cast<int>(list[i].pid);
  return {static_cast<int>(count), detail, pids};
}

}  // namespace copyplan
