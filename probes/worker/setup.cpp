#include "probes/worker/setup.hpp"

#include <poll.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <chrono>
#include <csignal>
#include <cstdlib>
#include <fstream>
#include <string>
#include <thread>

#include <fmt/core.h>

#include "base/error.hpp"
#include "base/text.hpp"

namespace copyplan {
namespace {

std::string environment_value(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

bool made_writable(const std::string& folder) {
  mkdir(folder.c_str(), 0700);
  return access(folder.c_str(), W_OK | X_OK) == 0;
}

// Drivers load code from their cache, so one in a shared place must be this user's alone.
bool made_private(const std::string& folder) {
  struct stat facts {};
  return made_writable(folder) && lstat(folder.c_str(), &facts) == 0 && S_ISDIR(facts.st_mode) &&
         facts.st_uid == geteuid() && (facts.st_mode & 077) == 0;
}

std::string cache_folder() {
  if (auto of_unit = environment_value("CACHE_DIRECTORY"); made_writable(of_unit)) return of_unit;
  if (auto named = environment_value("XDG_CACHE_HOME"); made_writable(named)) return named;
  const std::string home = environment_value("HOME");
  if (!home.empty() && made_writable(home + "/.cache")) return home + "/.cache";
  for (const std::string& shared : {environment_value("TMPDIR"), std::string{"/tmp"}}) {
    auto folder = shared + "/copyplan-cache-" + std::to_string(geteuid());
    if (!shared.empty() && made_private(folder)) return folder;
  }
  return {};
}

// A job should get its GPU within a second, and the driver needs most of that to end the worker.
constexpr std::chrono::milliseconds poll_interval{100};

// The driver charges managed memory to no process, and a probe takes some.
constexpr Bytes most_managed_bytes = 192 * MiB;
constexpr Bytes most_context_bytes = GiB;

// The most of a device that the probe itself accounts for. Anything beyond it is someone's job.
struct ProbeFootprint {
  int processes = 0;
  Bytes unlisted_bytes = 0;  // The part of `bytes` that the driver may charge to no process.
  Bytes bytes = 0;
};

ProbeFootprint footprint_of(const ProbeSettings& settings) {
  // A caller that waits for the probe may hold any amount of memory.
  if (settings.own_processes != 0) return {1 + settings.own_processes, max_bytes, max_bytes};
  return {1, most_managed_bytes, settings.device_memory_cap + most_context_bytes};
}

std::string sign_of_a_job(const Device& device, const ProbeFootprint& own) {
  if (device.kind == DeviceKind::cpu) return {};
  const Occupancy users = read_occupancy(device);
  if (users.processes.value_or(0) > own.processes) return "the driver lists " + users.detail;
  if (users.sibling_in_use) return "another MIG instance of its card is in use";
  // Where the list leaves out even this process, all that it has taken is in the unlisted memory.
  const Bytes explained = users.pids.empty() ? own.bytes : own.unlisted_bytes;
  if (users.unlisted_bytes <= most_idle_bytes + explained) return {};
  return format_size(users.unlisted_bytes) + " of its memory belong to no listed process";
}

// It looks twice, since the driver's figures disagree for a moment while the probe takes or frees memory.
std::string job_on(const Device& device, const ProbeFootprint& own) {
  if (sign_of_a_job(device, own).empty()) return {};
  std::this_thread::sleep_for(poll_interval / 2);
  const std::string sign = sign_of_a_job(device, own);
  return sign.empty() ? "" : fmt::format("a job has started on {} ({})", label_of(device), sign);
}

}  // namespace

void die_with_parent(int socket) {
  // SIGKILL here would spare the rest of the group. This only sees to it that the thread below can run.
  prctl(PR_SET_PDEATHSIG, SIGCONT);
  std::thread{[socket] {
    pollfd watched{socket, POLLRDHUP, 0};
    while (poll(&watched, 1, -1) < 0) continue;
    kill(getpgrp() == getpid() ? 0 : getpid(), SIGKILL);
  }}.detach();
}

void volunteer_for_oom_killer() { std::ofstream{"/proc/self/oom_score_adj"} << 1000; }

void provide_cache_folder() {
  const std::string folder = cache_folder();
  if (folder.empty()) return;
  setenv("XDG_CACHE_HOME", folder.c_str(), 1);
  if (access(environment_value("HOME").c_str(), W_OK) != 0) {
    setenv("CUDA_CACHE_PATH", (folder + "/nvidia").c_str(), 0);
  }
}

void watch_for_jobs(Device device, ProbeSettings settings, std::function<void(const std::string&)> yield) {
  std::thread{[device = std::move(device), settings = std::move(settings), yield = std::move(yield)] {
    for (std::size_t turn = 0;; ++turn) {
      std::this_thread::sleep_for(poll_interval);
      try {
        std::string job = job_on(device, footprint_of(settings));
        if (job.empty() && !settings.neighbours.empty())
          job = job_on(settings.neighbours[turn % settings.neighbours.size()], {});
        if (!job.empty()) return yield(job);
      } catch (const Exception&) {
        // A device that has gone has no job, and the probe finds out for itself.
      }
    }
  }}.detach();
}

}  // namespace copyplan
