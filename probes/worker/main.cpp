// copyplan-worker: does one job for a Prober, and ends.

#include <fcntl.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <chrono>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <functional>
#include <mutex>
#include <set>
#include <string>
#include <thread>

#include <fmt/core.h>

#include "base/error.hpp"
#include "base/text.hpp"
#include "formats/plan_json.hpp"
#include "probes/job_json.hpp"
#include "probes/jobs.hpp"

namespace copyplan {
namespace {

// Kills its process group, a driver's compiler included, once the other end of the socket is closed.
void die_with_parent(int socket) {
  // SIGKILL here would spare the rest of the group. This only sees to it that the thread below can run.
  prctl(PR_SET_PDEATHSIG, SIGCONT);
  std::thread{[socket] {
    pollfd watched{socket, POLLRDHUP, 0};
    while (poll(&watched, 1, -1) < 0) continue;
    kill(getpgrp() == getpid() ? 0 : getpid(), SIGKILL);
  }}.detach();
}

// Where memory runs out, the kernel should take the probe and not someone's job.
void volunteer_for_oom_killer() { std::ofstream{"/proc/self/oom_score_adj"} << 1000; }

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

// PoCL reports no device unless it can write to a cache folder, and a service's user has no home.
void provide_cache_folder() {
  const std::string folder = cache_folder();
  if (folder.empty()) return;
  setenv("XDG_CACHE_HOME", folder.c_str(), 1);
  if (access(environment_value("HOME").c_str(), W_OK) != 0) {
    setenv("CUDA_CACHE_PATH", (folder + "/nvidia").c_str(), 0);
  }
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
  // Looking again at these would search /proc during the measurements, and show nothing that counts here.
  thread_local std::set<std::string> unknowable;
  if (device.kind == DeviceKind::cpu || unknowable.contains(device.id)) return {};
  const Occupancy users = read_occupancy(device);
  if (users.unknowable) unknowable.insert(device.id);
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

// Looks out for someone's job until the process ends, and calls `yield` once, with what it saw. It has a
// thread of its own, since one step of a probe can take seconds.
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

Json receive_job() {
  std::string line;
  std::array<char, 65536> buffer{};
  while (!line.ends_with('\n')) {
    const ssize_t got = read(job_descriptor, buffer.data(), buffer.size());
    if (got < 0 && errno == EINTR) continue;
    if (got <= 0) throw Exception{Failure::failed, "the worker got no job"};
    line.append(buffer.data(), got);
  }
  return parse_json(line);
}

void tell_parent(const char* key, Json value) {
  static std::mutex one_line_at_a_time;
  const std::string line = dump_json({{key, std::move(value)}}) + '\n';
  const std::scoped_lock lock{one_line_at_a_time};
  for (std::string_view rest = line; !rest.empty();) {
    const ssize_t sent = send(job_descriptor, rest.data(), rest.size(), MSG_NOSIGNAL);
    if (sent < 0 && errno != EINTR) return;
    if (sent > 0) rest.remove_prefix(sent);
  }
}

void tell_progress(const Progress& progress) {
  const double fraction = progress.fraction > 0 ? std::min(progress.fraction, 1.0) : 0.0;
  tell_parent("progress", json_of(Progress{fraction, progress.activity}, all_digits));
}

// Ending the process is the one way to stop at any point, and it frees all that the probe holds.
void yield(const std::string& reason) {
  tell_parent("error", {{"failure", Failure::not_ready}, {"message", reason}});
  _exit(0);
}

Json do_job(const Json& job) {
  const auto name = job.at("job").get<std::string>();
  if (name == "discover") return json_of(discover_devices(), all_digits);
  if (name == "verify") {
    const VerifySettings settings{job.at("seed").get<std::uint64_t>(), job.at("cases").get<int>()};
    return verification_to_json(verify_advice(served_from_json(job.at("served")), settings, tell_progress));
  }
  if (name == "at_once") {
    const std::vector<Device> devices = read_as<Discovery>(job).devices;
    if (job.value("yields", false)) {
      for (const Device& card : gpu_cards(devices)) watch_for_jobs(card, {}, yield);
    }
    return json_of(copy_at_once(devices), profile_digits);
  }
  const Device device = read_as<Device>(job.at("device"));
  if (name == "occupancy") return json_of(read_occupancy(device), all_digits);
  const ProbeSettings settings = read_as<ProbeSettings>(job.at("settings"));
  if (settings.yields) watch_for_jobs(device, settings, yield);
  if (name == "spot_check") return json_of(spot_check(device, settings), profile_digits);
  if (name == "probe") return profile_to_json(probe_device(device, settings, tell_progress));
  throw Exception{Failure::failed, "the worker does not know the job " + in_quotes(name)};
}

}  // namespace

}  // namespace copyplan

// A library that `run` or `trace` has preloaded stays out of a process that defines this first. A probe must
// time the driver's own calls, and they are no part of a traced job.
extern "C" {
[[gnu::visibility("default")]] void* copyplan_front_end = nullptr;
}

int main(int argc, char** argv) {
  using namespace copyplan;
  if (argc != 2 || std::string_view{argv[1]} != "--job" || fcntl(job_descriptor, F_SETFD, FD_CLOEXEC) != 0) {
    std::fputs("copyplan-worker is started by copyplan and copypland. Try: copyplan probe\n", stderr);
    return static_cast<int>(Failure::bad_input);
  }
  try {
    provide_cache_folder();
    volunteer_for_oom_killer();
    die_with_parent(job_descriptor);
    tell_parent("result", do_job(receive_job()));
  } catch (const Exception& error) {
    tell_parent("error", {{"failure", error.failure()}, {"message", error.what()}});
  } catch (const std::exception& error) {
    tell_parent("error", {{"failure", Failure::failed}, {"message", error.what()}});
  }
  _exit(0);  // Drivers' exit handlers can hang, and have nothing to do that the kernel does not.
}
