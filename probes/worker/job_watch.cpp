#include "probes/worker/job_watch.hpp"

#include <chrono>
#include <thread>

#include <fmt/core.h>

#include "base/error.hpp"
#include "base/text.hpp"

namespace copyplan {
namespace {

// A tenth of the second within which a job is to have its GPU. The driver needs the rest to end the worker.
constexpr std::chrono::milliseconds look_interval{100};

// The driver charges managed memory to no process, and a probe takes some.
constexpr Bytes most_managed_bytes = 192 * MiB;
constexpr Bytes most_context_bytes = GiB;

// `own_unlisted_bytes` is the most of the probe's memory that the driver may charge to no process, and
// `own_bytes` the most that the probe takes in all.
std::string sign_of_a_job(const Device& device, int own_processes, Bytes own_unlisted_bytes,
                          Bytes own_bytes) {
  if (device.kind == DeviceKind::cpu) return {};
  const Occupancy users = read_occupancy(device);
  if (users.processes.value_or(0) > own_processes) return "the driver lists " + users.detail;
  if (users.sibling_in_use) return "another MIG instance of its card is in use";
  // Where the list leaves out even this process, all that it has taken is in the unlisted memory.
  const Bytes explained = users.pids.empty() ? own_bytes : own_unlisted_bytes;
  if (users.unlisted_bytes <= most_idle_bytes + explained) return {};
  return format_size(users.unlisted_bytes) + " of its memory belong to no listed process";
}

class JobWatch {
 public:
  JobWatch(Device device, ProbeSettings settings)
      : device_{std::move(device)}, settings_{std::move(settings)} {}

  // Says on which device a job has started, or nothing. The neighbours take turns.
  std::string look() {
    // A caller that waits for the probe may hold any amount of memory.
    const bool alone = settings_.own_processes == 0;
    std::string job = job_on(device_, 1 + settings_.own_processes, alone ? most_managed_bytes : max_bytes,
                             alone ? settings_.device_memory_cap + most_context_bytes : max_bytes);
    if (!job.empty() || settings_.neighbours.empty()) return job;
    return job_on(settings_.neighbours[looks_++ % settings_.neighbours.size()], 0, 0, 0);
  }

 private:
  // It looks twice, since the driver's figures disagree for a moment while the probe takes or frees memory.
  static std::string job_on(const Device& device, int own_processes, Bytes own_unlisted_bytes,
                            Bytes own_bytes) {
    if (sign_of_a_job(device, own_processes, own_unlisted_bytes, own_bytes).empty()) return {};
    std::this_thread::sleep_for(look_interval / 2);
    const std::string sign = sign_of_a_job(device, own_processes, own_unlisted_bytes, own_bytes);
    return sign.empty() ? "" : fmt::format("a job has started on {} ({})", label_of(device), sign);
  }

  Device device_;
  ProbeSettings settings_;
  std::size_t looks_ = 0;
};

}  // namespace

void watch_for_jobs(Device device, ProbeSettings settings, std::function<void(const std::string&)> yield) {
  std::thread{[watch = JobWatch{std::move(device), std::move(settings)}, yield = std::move(yield)]() mutable {
    while (true) {
      std::this_thread::sleep_for(look_interval);
      try {
        if (const std::string job = watch.look(); !job.empty()) return yield(job);
      } catch (const Exception&) {
        // A device that has gone has no job, and the probe finds out for itself.
      }
    }
  }}.detach();
}

}  // namespace copyplan
