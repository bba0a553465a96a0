#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "planner/verify/verification.hpp"

// The jobs of the worker program. They load GPU drivers, so no other program calls them: it goes through
// Prober, which starts a worker.
namespace copyplan {

struct Discovery {
  std::vector<Device> devices;
  std::vector<std::string> problems;  // Why an API has no device, and what to install.
  bool incomplete = false;            // A driver could not start, and may later.
};

struct ProbeSettings {
  Effort effort = Effort::normal;
  std::optional<Seconds> time_budget;  // Per device; by default the effort's own.
  Bytes host_memory_cap = 6 * GiB;     // Less is taken where less is free.
  Bytes device_memory_cap = 2 * GiB;
  Policy policy;                   // Forbidden strategies are not run, and the caps hold for the probe too.
  bool core_only = false;          // Only the curves of needs_only_core, and as soon as they are known.
  int own_processes = 0;           // Processes on the device that only wait for this probe.
  bool yields = false;             // It ends at once, as not_ready, when another process comes to the device.
  std::vector<Device> neighbours;  // It yields to a process on any of these too.
};

constexpr Seconds time_budget_of(const ProbeSettings& settings) {
  const Seconds unless_quick{settings.effort == Effort::thorough ? 300 : 60};
  return settings.time_budget.value_or(settings.effort == Effort::quick ? Seconds{10} : unless_quick);
}

struct VerifySettings {
  std::uint64_t seed = 1;
  int cases = 200;
};

struct Progress {
  double fraction = 0;
  std::string activity;
};
using ProgressSink = std::function<void(const Progress&)>;

struct Occupancy {
  std::optional<int> processes;  // How many hold the device. Unset if there is no way to tell.
  std::string detail;            // Which they are, or why that is unknown.
  std::vector<int> pids;         // As the driver numbers them, which need not be as this container does.
  // The signs of a job that the list leaves out, as it does in a container or on MIG.
  Bytes unlisted_bytes = 0;     // Of device memory.
  int unlisted_load = 0;        // Per cent of the last second, where memory tells nothing.
  bool sibling_in_use = false;  // Another MIG instance of the same card, and so of the same link.
  bool unknowable = false;      // Neither the driver nor the kernel would show every job.
  bool exclusive = false;       // Its compute mode admits one process at a time.
};

// An idle GPU or MIG instance shows up to about 100 MiB in use, and a CUDA context takes more than this.
inline constexpr Bytes most_idle_bytes = 160 * MiB;

Discovery discover_devices();

// The rest find their device by id, and throw no_such_device if it is gone.

// Opens no context on the device.
Occupancy read_occupancy(const Device& device);

Profile probe_device(const Device& device, const ProbeSettings& settings, const ProgressSink& progress);

// Takes a second or two. With core_only, it leaves out the overlaps.
Readings spot_check(const Device& device, const ProbeSettings& settings);

// Reports progress after every case.
Verification verify_advice(const ServedProfile& served, const VerifySettings& settings,
                           const ProgressSink& progress);

// Each device pins this much for copy_at_once. It is more than a cache keeps for I/O, so that a socket's
// memory is part of the test.
inline constexpr Bytes bytes_pinned_at_once = 64 * MiB;

// A job of the worker: all devices at once, and then each alone. The result is in their order. Takes a second
// or two.
std::vector<SharedLink> copy_at_once(const std::vector<Device>& devices);

}  // namespace copyplan
