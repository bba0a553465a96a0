// NVIDIA's management library, for one card. It reads its state from the environment:
//   SIMULATED_NVML_OWN, SIMULATED_NVML_SIBLING   "USED LISTED": MiB in use, and of those a listed process's.
//                                                With a sibling, the device is one of two MIG instances.
//   SIMULATED_NVML_LOAD, _MODE, _DISPLAY         numbers, as the calls give them
//   SIMULATED_NVML_NO_LIST                       the processes may not be listed

#include <cstdio>
#include <cstdlib>
#include <sstream>
#include <string>

namespace {

constexpr int no_permission = 4;
constexpr int not_found = 6;

const char* state(const std::string& name) { return std::getenv(("SIMULATED_NVML_" + name).c_str()); }

struct Instance {
  const char* name;
  unsigned id;

  unsigned long long bytes(int column) const {
    std::istringstream words{state(name) ? state(name) : ""};
    unsigned long long mebibytes = 0;
    for (int i = 0; i <= column; ++i) {
      if (!(words >> mebibytes)) return 0;
    }
    return mebibytes << 20;
  }
};
Instance own{"OWN", 1};
Instance sibling{"SIBLING", 2};
Instance card{"CARD", 0};

struct Process {
  unsigned pid;
  unsigned long long bytes;
  unsigned instances[2];
};

struct Memory {
  unsigned version;
  unsigned long long total, reserved, free, used;
};

int answer(unsigned* place, unsigned value) {
  *place = value;
  return 0;
}

int answer(unsigned* place, const char* name) {
  return answer(place, state(name) ? std::atoi(state(name)) : 0U);
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming): the names are NVIDIA's.
#pragma GCC visibility push(default)
extern "C" {

int nvmlInit_v2() { return 0; }
const char* nvmlErrorString(int /*status*/) { return "Insufficient Permissions"; }
int nvmlSystemGetDriverVersion(char* text, unsigned size) { return std::snprintf(text, size, "580.1") < 0; }
int nvmlDeviceGetCurrPcieLinkGeneration(Instance* /*device*/, unsigned* value) { return answer(value, 5); }
int nvmlDeviceGetMaxPcieLinkGeneration(Instance* /*device*/, unsigned* value) { return answer(value, 5); }
int nvmlDeviceGetCurrPcieLinkWidth(Instance* /*device*/, unsigned* value) { return answer(value, 16); }
int nvmlDeviceGetMaxPcieLinkWidth(Instance* /*device*/, unsigned* value) { return answer(value, 16); }
int nvmlDeviceGetComputeMode(Instance* /*device*/, unsigned* value) { return answer(value, "MODE"); }
int nvmlDeviceGetDisplayActive(Instance* /*device*/, unsigned* value) { return answer(value, "DISPLAY"); }
int nvmlDeviceGetUtilizationRates(Instance* /*device*/, unsigned* rates) { return answer(rates, "LOAD"); }
int nvmlDeviceGetMaxMigDeviceCount(Instance* /*device*/, unsigned* value) { return answer(value, 7); }
int nvmlDeviceGetGpuInstanceId(Instance* device, unsigned* value) { return answer(value, device->id); }

int nvmlDeviceGetHandleByUUID(const char* uuid, Instance** device) {
  *device = &own;
  return std::string{uuid}.starts_with(state("SIBLING") ? "MIG-" : "GPU-") ? 0 : not_found;
}

int nvmlDeviceGetDeviceHandleFromMigDeviceHandle(Instance* /*device*/, Instance** parent) {
  *parent = &card;
  return state("SIBLING") ? 0 : not_found;
}

int nvmlDeviceGetMigDeviceHandleByIndex(Instance* /*parent*/, unsigned index, Instance** device) {
  *device = index == 0 ? &own : &sibling;
  return index == 0 || index == 3 ? 0 : not_found;
}

int nvmlDeviceGetComputeRunningProcesses_v3(Instance* device, unsigned* count, Process* list) {
  if (state("NO_LIST")) return no_permission;
  *list = {4242, device->bytes(1), {}};
  return answer(count, list->bytes > 0 ? 1U : 0U);
}

int nvmlDeviceGetMemoryInfo_v2(Instance* device, Memory* memory) {
  if (memory->version != 0x02000028) return not_found;
  memory->used = device->bytes(0);
  return 0;
}
}
#pragma GCC visibility pop
// NOLINTEND(readability-identifier-naming)
