// The jobs of made_up_worker: made-up devices, whose faults the JSON file COPYPLAN_TEST_HOST dictates. Each
// job is noted in that file's name + ".jobs".

#include <unistd.h>

#include <atomic>
#include <climits>
#include <csignal>
#include <cstdio>
#include <fstream>
#include <thread>

#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include "base/error.hpp"
#include "made_up/devices.hpp"
#include "probes/jobs.hpp"
#include "probes/sweep/effort.hpp"

namespace copyplan {
namespace {

using Script = nlohmann::json;

std::string script_path() {
  const char* path = std::getenv("COPYPLAN_TEST_HOST");
  if (path == nullptr) throw Exception{Failure::failed, "COPYPLAN_TEST_HOST is not set"};
  return path;
}

Script read_script() { return Script::parse(std::ifstream{script_path()}); }

void note_job(std::string_view job, int serial) {
  std::ofstream{script_path() + ".jobs", std::ios::app} << fmt::format("{} {} {}\n", job, serial, getpid());
}

std::string uuid_of(const Script& script) {
  return script.value("uuid", fmt::format("00000000-0000-0000-0000-{:012}", script.at("serial").get<int>()));
}

Profile scripted_profile(const Script& script, int ordinal) {
  made_up::Traits traits = made_up::traits_named(script.value("like", "discrete"));
  traits.link.bytes_per_second *= script.value("speed", 1.0);
  Profile profile = made_up::profile_of(traits);
  Device& device = profile.device;
  device.ordinal = ordinal;
  device.uuid = uuid_of(script);
  device.id = fmt::format("{}-{}", name_of(device.api), device.uuid);
  if (!device.pci_address.empty())
    device.pci_address =
        fmt::format("0000:{:02x}:00.0", (0x3a + script.value("slot", script.at("serial").get<int>())) % 256);
  device.name = script.value("name", device.name);
  Fingerprint& print = device.fingerprint;
  print = {script.value("driver", print.driver), script.value("link", print.link),
           script.value("cpu", print.cpu), script.value("kernel", print.kernel)};
  profile.disturbance = script.value("disturbance", "");
  return profile;
}

Script script_of(const Device& device) {
  const Script host = read_script();
  for (const Script& script : host.at("devices")) {
    if (uuid_of(script) == device.uuid) return script;
  }
  throw Exception{Failure::no_such_device, label_of(device) + " is gone"};
}

// The device that this process holds, as a driver would list it.
std::atomic<int> measured_serial = -1;
constexpr int every_serial = INT_MAX;

// For a benchmark: the host's "pace" has the seconds that a job takes.
void take_time(const char* job, Seconds beyond = {}) {
  const Script pace = read_script().value("pace", Script::object());
  if (pace.contains(job)) std::this_thread::sleep_for(Seconds{pace[job].get<double>()} + beyond);
}

void act_out(const std::string& fault) {
  if (fault == "error") throw Exception{Failure::failed, "the driver said no"};
  if (fault == "exit") _exit(7);
  if (fault == "crash") {
    std::fputs("driver panic \x1b[31m\n<0>forged\n", stderr);
    std::signal(SIGSEGV, SIG_DFL);
    std::raise(SIGSEGV);
  }
  if (fault == "chatter") {
    for (int line = 0; line < 20'000; ++line) std::puts(R"({"result": "a driver's own printing"})");
    std::fflush(stdout);
  }
  if (fault == "hang") {
    if (fork() == 0) note_job("helper", 0);  // As a driver's compiler would be.
    while (true) pause();
  }
}

}  // namespace

Discovery discover_devices() {
  note_job("discover", 0);
  while (read_script().value("hold", false)) std::this_thread::sleep_for(std::chrono::milliseconds{10});
  const Script host = read_script();
  act_out(host.value("fault", ""));
  take_time("discover");
  Discovery discovery{.problems = host.value("problems", std::vector<std::string>{}),
                      .incomplete = host.value("incomplete", false)};
  std::array<int, 2> counts{};
  for (const Script& script : host.at("devices")) {
    Device& device = discovery.devices.emplace_back(scripted_profile(script, 0).device);
    device.ordinal = counts[static_cast<std::size_t>(device.api)]++;
  }
  return discovery;
}

Occupancy read_occupancy(const Device& device) {
  const Script script = script_of(device);
  const int serial = script.at("serial").get<int>();
  if (measured_serial < 0) note_job("occupancy", serial);
  if (measured_serial < 0) take_time("occupancy");
  const auto users = script.value("users", std::vector<int>{});
  Occupancy occupancy{static_cast<int>(users.size()), "", users};
  if (script.value("busy", false)) occupancy = {1, "pid 4242, train.py"};
  if (serial == measured_serial || measured_serial == every_serial)
    occupancy.processes = occupancy.processes.value_or(0) + 1;
  occupancy.unlisted_bytes = script.value("unlisted_mib", Bytes{}) * MiB;
  occupancy.unknowable = script.value("unknowable", false);
  occupancy.exclusive = script.value("exclusive", false);
  return occupancy;
}

Profile probe_device(const Device& device, const ProbeSettings& settings, const ProgressSink& progress) {
  measured_serial = script_of(device).at("serial").get<int>();
  note_job("probe", measured_serial);
  progress({0.5, "halfway"});
  const auto held = [&] {
    const Script hold = script_of(device).value("hold", Script(false));
    return hold == true || hold == std::string{name_of(settings.effort)};
  };
  while (held()) std::this_thread::sleep_for(std::chrono::milliseconds{10});
  take_time("probe", time_budget_of(settings) * settings_of(settings.effort).budget_share);
  const Script script = script_of(device);
  act_out(script.value("fault", ""));
  Profile profile = scripted_profile(script, device.ordinal);
  profile.effort = settings.effort;
  profile.core_only = settings.core_only;
  profile.measured_at = std::chrono::floor<std::chrono::seconds>(std::chrono::system_clock::now());
  profile.duration = Seconds{getpid() % 100'000};  // Tells one probe's profile from the next.
  profile.series.resize(std::min(profile.series.size(), script.value("series", profile.series.size())));
  std::erase_if(profile.series, [&](const Series& series) {
    return std::ranges::count(settings.policy.forbidden, series.key.strategy) != 0;
  });
  return profile;
}

Readings spot_check(const Device& device, const ProbeSettings& /*settings*/) {
  const Script script = script_of(device);
  measured_serial = script.at("serial").get<int>();
  note_job("spot_check", measured_serial);
  take_time("spot_check");
  return scripted_profile(script, device.ordinal).readings;
}

std::vector<SharedLink> copy_at_once(const std::vector<Device>& devices) {
  measured_serial = every_serial;
  note_job("at_once", 0);
  while (script_of(devices.front()).value("hold", Script{}) == "at_once")
    std::this_thread::sleep_for(std::chrono::milliseconds{10});
  act_out(read_script().value("fault_at_once", ""));
  std::vector<SharedLink> links;
  for (const Device& device : devices) {
    const Script script = script_of(device);
    const Readings own = scripted_profile(script, device.ordinal).readings;
    const double kept = script.value("keeps", 1.0);
    links.push_back({{}, false, own.bytes, own.upload, own.upload / kept, own.download, own.download / kept});
  }
  return links;
}

Verification verify_advice(const ServedProfile& served, const VerifySettings& settings,
                           const ProgressSink& progress) {
  const Script script = script_of(served.profile.device);
  for (int done = 1; done <= settings.cases; ++done) {
    std::this_thread::sleep_for(Seconds{script.value("seconds_per_case", 0.0)});
    progress({static_cast<double>(done) / settings.cases, "a case"});
  }
  act_out(script.value("fault", ""));
  return {.device = served.profile.device, .seed = settings.seed};
}

}  // namespace copyplan
