#include "probes/worker/setup.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <chrono>
#include <csignal>
#include <cstdlib>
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

void die_with_parent(int socket) {
  // SIGKILL here would spare the rest of the group. This only sees to it that the thread below can run.
  prctl(PR_SET_PDEATHSIG, SIGCONT);
  std::thread{[socket] {
    pollfd watched{socket, POLLRDHUP, 0};
    while (poll(&watched, 1, -1) < 0) continue;
    kill(getpgrp() == getpid() ? 0 : getpid(), SIGKILL);
  }}.detach();
}

void volunteer_for_oom_killer() {
  const int file = open("/proc/self/oom_score_adj", O_WRONLY | O_CLOEXEC);
  if (file < 0) return;
  [[maybe_unused]] const ssize_t written = write(file, "1000", 4);
  close(file);
}

void provide_cache_folder() {
  const std::string folder = cache_folder();
  if (folder.empty()) return;
  setenv("XDG_CACHE_HOME", folder.c_str(), 1);
  if (access(environment_value("HOME").c_str(), W_OK) != 0) {
    setenv("CUDA_CACHE_PATH", (folder + "/nvidia").c_str(), 0);
  }
}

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
