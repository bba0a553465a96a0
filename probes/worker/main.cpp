// copyplan-worker: does one job for a Prober, and ends.

#include <fcntl.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <cstdio>
#include <mutex>

#include <nlohmann/json.hpp>

#include "base/error.hpp"
#include "base/text.hpp"
#include "formats/profile_json.hpp"
#include "formats/verification_json.hpp"
#include "probes/job_json.hpp"
#include "probes/jobs.hpp"
#include "probes/worker/setup.hpp"

namespace copyplan {
namespace {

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
  tell_parent("progress", {{"fraction", fraction}, {"activity", progress.activity}});
}

// Ending the process is the one way to stop at any point, and it frees all that the probe holds.
void yield(const std::string& reason) {
  tell_parent("error", {{"failure", Failure::not_ready}, {"message", reason}});
  _exit(0);
}

Json do_job(const Json& job) {
  const auto name = job.at("job").get<std::string>();
  if (name == "discover") return discovery_to_json(discover_devices());
  if (name == "verify") {
    const VerifySettings settings{job.at("seed").get<std::uint64_t>(), job.at("cases").get<int>()};
    return verification_to_json(verify_advice(served_from_json(job.at("served")), settings, tell_progress));
  }
  if (name == "at_once") {
    const std::vector<Device> devices = discovery_from_json(job).devices;
    if (job.value("yields", false)) {
      for (const Device& card : gpu_cards(devices)) watch_for_jobs(card, {}, yield);
    }
    return shared_links_to_json(copy_at_once(devices));
  }
  const Device device = device_from_json(job.at("device"));
  if (name == "occupancy") return occupancy_to_json(read_occupancy(device));
  const ProbeSettings settings = probe_settings_from_json(job.at("settings"));
  if (settings.yields) watch_for_jobs(device, settings, yield);
  if (name == "spot_check") return readings_to_json(spot_check(device, settings));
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
