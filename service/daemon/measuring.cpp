// The supervisor's probes and spot checks.
#include <algorithm>
#include <utility>

#include <fmt/core.h>

#include "base/text.hpp"
#include "service/borrowing.hpp"
#include "service/daemon/changes.hpp"
#include "service/daemon/supervisor.hpp"
#include "service/probe_conditions.hpp"
#include "service/shared_links.hpp"

namespace copyplan {
namespace {

using Task = Schedule::Task;

constexpr const char* force_option_hint = "; --force measures it all the same";

// With the drivers' start and the worker's end, the first answer then comes within 10 s of the daemon's
// start.
constexpr Seconds first_probe_budget{8};

ProbeSettings for_first_probe(ProbeSettings settings) {
  settings.time_budget = std::min(time_budget_of(settings), first_probe_budget);
  settings.effort = Effort::quick;
  return settings;
}

void require_free(const Prober& prober, std::span<const Device> devices, const std::stop_token& stop) {
  for (const Device& device : devices) {
    const Occupancy occupancy = occupancy_of(prober, device, stop);
    if (occupancy.exclusive)
      throw Exception{Failure::failed, fmt::format("{}: {}", label_of(device), exclusive_mode_reason)};
    if (const std::string busy = why_busy(occupancy); !busy.empty())
      throw Exception{Failure::not_ready, fmt::format("{} is busy: {}", label_of(device), busy)};
  }
}

}  // namespace

void Supervisor::carry_out(const ProbeJob& job, const std::stop_token& stop) {
  const auto present = overview();
  const ProbeOrder& order = job.order;
  std::span<const Device> devices = present->devices;
  try {
    const std::size_t named = present->select(order.device);
    if (!order.device.empty()) devices = devices.subspan(named, 1);
  } catch (const Exception& error) {
    return job.refused(error);
  }
  std::vector<ProbeOutcome> outcomes;
  for (const Device& device : devices) {
    const auto start = steady_now();
    std::string error;
    try {
      ProbeSettings settings = probe_settings(device);
      settings.effort = order.effort.value_or(settings.effort);
      settings.yields = !order.force;
      const std::string busy = order.force ? "" : why_busy(prober(), device, stop);
      error =
          busy.empty() ? probe(device, Task::probe, settings, job.observer, stop) : busy + force_option_hint;
    } catch (const Exception& failure) {
      if (has_yielded(failure)) defer(device, Task::probe, failure.what());
      error = has_yielded(failure) ? failure.what() + std::string{force_option_hint}
                                   : fail(device, failure, stop);
    }
    if (stop.stop_requested()) return;
    outcomes.push_back({device, steady_now() - start, std::move(error)});
  }
  if (order.device.empty() && !devices.empty())
    measure_at_once(devices.front(), order.force ? Asked::by_force : Asked::yes, stop);
  job.done(std::move(outcomes));
}

void Supervisor::keep(const Device& device, Task task, const std::stop_token& stop) {
  if (task == Task::at_once) return measure_at_once(device, Asked::no, stop);
  try {
    if (!may_measure(device, task, stop)) return;
    if (task == Task::borrow) return borrow_profile(device, stop);
    if (task == Task::spot_check) return spot_check(device, stop);
    probe(device, task, probe_settings(device), {}, stop);
  } catch (const Exception& error) {
    if (has_yielded(error)) return defer(device, task, error.what());
    if (task == Task::spot_check) with_schedule([&] { schedule_.demand_probe(device); });
    fail(device, error, stop);
  }
}

// If not, the schedule knows why.
bool Supervisor::may_measure(const Device& device, Task task, const std::stop_token& stop) {
  const Occupancy occupancy = occupancy_of(prober(), device, stop);
  if (occupancy.exclusive) {
    bool news = false;
    with_schedule([&] { news = schedule_.exclusive(device, steady_now()); });
    if (news)
      log_device(Severity::warning, device, std::string{"not measuring, because "} + exclusive_mode_reason);
    return false;
  }
  std::string busy = why_busy(occupancy);
  if (task == Task::refine) {
    if (!busy.empty()) busy = fmt::format("{} is busy: {}", label_of(device), busy);
    for (const Device& neighbour : neighbours_of(device, overview()->devices)) {
      if (!busy.empty()) break;
      busy = why_busy(prober(), neighbour, stop);
      if (!busy.empty()) busy = fmt::format("{} is busy: {}", label_of(neighbour), busy);
    }
  }
  if (!busy.empty()) defer(device, task, busy);
  return busy.empty();
}

void Supervisor::defer(const Device& device, Task task, const std::string& reason) {
  bool news = false;
  with_schedule([&] {
    news = needs_idle_node(task) ? schedule_.node_in_use(device, reason, steady_now())
                                 : schedule_.deferred(device, reason, steady_now());
  });
  if (!news) return;
  const char* const measuring = task == Task::at_once ? "measuring all GPUs at once" : "measuring";
  log_device(
      Severity::info, device,
      fmt::format("not {} for now, because {}", task == Task::refine ? "refining" : measuring, reason));
}

void Supervisor::borrow_profile(const Device& device, const std::stop_token& stop) {
  with_schedule([&] { schedule_.running(device, Task::borrow, 0); });
  ProbeSettings settings = probe_settings(device);
  settings.core_only = true;
  const Readings own = prober().spot_check(device, settings, stop);
  const auto present = overview();
  auto profile = borrow(lenders_for(*present, device, settings.policy), device, own);
  const std::string lender = profile ? profile->borrowed_from : "";
  bool taken = false;
  with_inventory(
      [&] { taken = profile && inventory_.accept(device, std::move(*profile), settings.policy).empty(); },
      [&] { taken ? schedule_.succeeded(device) : schedule_.could_not_borrow(device); });
  log_device(Severity::info, device,
             taken ? fmt::format("starts from the profile of {}, with which a spot check agrees", lender)
                   : fmt::format("a spot check ({} up, {} down) agrees with no like device",
                                 format_rate(own.bytes, own.upload), format_rate(own.bytes, own.download)));
}

// Its failure is no device's, since each has been probed alone. `device` shows the state.
void Supervisor::measure_at_once(const Device& device, Asked asked, const std::stop_token& stop) {
  const std::vector<Device> devices = devices_that_pin(*overview());
  const std::vector<Device> chosen = choose_for_copying_at_once(devices);
  if (chosen.empty() && asked != Asked::no) return;
  std::map<std::string, SharedLink> links;
  try {
    if (asked == Asked::no) require_free(prober(), chosen, stop);
    with_schedule([&] { schedule_.running(device, Task::at_once, 0); });
    links = measure_shared_links(prober(), devices, asked == Asked::by_force, stop);
    if (!links.empty()) log_line(Severity::info, "measured all GPUs at once");
  } catch (const Exception& error) {
    if (stop.stop_requested()) return;
    if (has_yielded(error)) return defer(device, Task::at_once, error.what());
    log_line(Severity::warning, std::string{"the GPUs were not measured all at once: "} + error.what());
  }
  with_inventory([&] { inventory_.add_shared_links(links); }, [&] { schedule_.tried_at_once(); });
}

void Supervisor::spot_check(const Device& device, const std::stop_token& stop) {
  std::shared_ptr<const ServedProfile> served;
  double tolerance = 0;
  with_schedule([&] {
    schedule_.running(device, Task::spot_check, 0);
    if (const auto index = stock_.find(device.id)) served = stock_.snapshots[*index].served;
    tolerance = settings_.probe.drift;
  });
  if (!served) return;  // A reload has disabled the device.
  const auto drift_now = [&] {
    return describe_drift(served->profile, prober().spot_check(device, probe_settings(device), stop),
                          tolerance);
  };
  // One odd reading is more often a passing load than a change.
  const std::string drift = drift_now().empty() ? "" : drift_now();
  if (drift.empty()) log_device(Severity::info, device, "a spot check agrees with the profile");
  with_inventory([&] { inventory_.mark_drifted(device, served->profile.measured_at, drift); },
                 [&] { schedule_.succeeded(device); });
}

// Returns why no new profile is served, or nothing.
std::string Supervisor::probe(const Device& device, Task task, ProbeSettings settings,
                              const ProbeObserver& observer, const std::stop_token& stop) {
  const bool provisional = task == Task::first_probe && settings.effort != Effort::quick;
  if (provisional) settings = for_first_probe(std::move(settings));
  // It can wait, and would take CPUs and memory bandwidth from a job on any GPU.
  if (task == Task::refine) settings.neighbours = neighbours_of(device, overview()->devices);
  log_device(Severity::info, device, fmt::format("probing, at {} effort", name_of(settings.effort)));
  const auto report = [&](const Progress& progress) {
    with_schedule([&] { schedule_.running(device, task, progress.fraction); });
    if (observer) observer({label_of(device), progress.fraction, progress.activity});
  };
  with_schedule([&] { ++counters_.probes; });
  report({0, "starting"});
  const auto start = steady_now();
  Profile profile = prober().probe(device, settings, report, stop);
  profile.provisional = provisional;

  const std::string disturbance = profile.disturbance;
  std::string refusal;
  std::string flaw;
  with_inventory(
      [&] {
        flaw = refusal = inventory_.accept(device, std::move(profile), settings.policy);
        if (flaw.empty() && !disturbance.empty()) {
          flaw = fmt::format("the probe was disturbed ({}), and is served for want of a better", disturbance);
        }
      },
      [&] {
        if (flaw.empty()) return schedule_.succeeded(device);
        ++counters_.failed_probes;
        schedule_.failed(device, flaw, steady_now());
      });
  log_device(flaw.empty() ? Severity::info : Severity::warning, device,
             flaw.empty() ? "probed in " + format_time(steady_now() - start) : flaw);
  return refusal;
}

std::string Supervisor::fail(const Device& device, const Exception& error, const std::stop_token& stop) {
  if (stop.stop_requested()) return error.what();
  log_device(Severity::error, device, error.what());
  with_schedule([&] {
    ++counters_.failed_probes;
    schedule_.failed(device, error.what(), steady_now());
    if (error.failure() == Failure::no_such_device) discovering_ = discovery_owed_ = true;
  });
  return error.what();
}

ProbeSettings Supervisor::probe_settings(const Device& device) const {
  const std::scoped_lock lock{mutex_};
  const DeviceSettings own = settings_for(settings_, device);
  const ProbingSettings& all = settings_.probe;
  return {.effort = own.effort,
          .time_budget = all.time_budget,
          .host_memory_cap = all.host_memory,
          .device_memory_cap = all.device_memory,
          .policy = own.policy,
          .yields = true};
}

}  // namespace copyplan
