// The supervisor's probes and spot checks.
#include <algorithm>
#include <utility>

#include <fmt/core.h>

#include "base/text.hpp"
#include "service/borrowing.hpp"
#include "service/daemon/log.hpp"
#include "service/daemon/supervisor.hpp"
#include "service/health/record.hpp"

namespace copyplan {
namespace {

using Task = Schedule::Task;

// With the drivers' start and the worker's end, the first answer then comes within 10 s of the daemon's
// start.
constexpr Seconds first_probe_budget{8};

ProbeSettings for_first_probe(ProbeSettings settings) {
  settings.time_budget = std::min(time_budget_of(settings), first_probe_budget);
  settings.effort = Effort::quick;
  return settings;
}

// One device for each of the host's other cards.
std::vector<Device> neighbours_of(const Device& device, std::span<const Device> all) {
  std::vector<Device> neighbours = gpu_cards(all);
  std::erase_if(neighbours, [&](const Device& card) { return same_card(card, device); });
  return neighbours;
}

// How a spot check differs from the profile by more than `tolerance`, or nothing.
std::string describe_drift(const Profile& profile, const Readings& now, double tolerance) {
  const Readings& before = profile.readings;
  if (before.bytes == 0 || now.bytes == 0) return {};
  if (before.strategy != now.strategy) {
    return fmt::format("a spot check could use {}, and the probe {}", name_of(now.strategy),
                       name_of(before.strategy));
  }
  return rate_drift(profile, now, tolerance);
}

}  // namespace

void Supervisor::run_order(const ProbeJob& job, const std::stop_token& stop) {
  const auto present = overview();
  const ProbeOrder& order = job.order;
  std::span<const Device> devices;
  try {
    devices = present->select_all(order.device);
  } catch (const Exception& error) {
    return job.refused(error);
  }
  const ProbeRunner runner{prober(), trigger_of(order), stop};
  std::vector<ProbeOutcome> outcomes;
  for (const Device& device : devices) {
    const auto start = steady_now();
    std::string error;
    try {
      ProbeSettings settings = probe_settings(device);
      settings.effort = order.effort.value_or(settings.effort);
      error = probe(runner, device, Task::probe, settings, job.observer);
    } catch (const Exception& failure) {
      record_failure(device, Task::probe, failure, stop);
      error = explain_probe_failure(failure);
    }
    if (stop.stop_requested()) return;
    outcomes.push_back({device, steady_now() - start, std::move(error)});
  }
  if (order.device.empty() && !devices.empty()) measure_at_once(devices.front(), trigger_of(order), stop);
  job.done(std::move(outcomes));
}

void Supervisor::run_task(const Device& device, Task task, const std::stop_token& stop) {
  if (task == Task::at_once) return measure_at_once(device, ProbeTrigger::automatic, stop);
  const ProbeRunner runner{prober(), ProbeTrigger::automatic, stop};
  try {
    // With `when: always`, the admin has asked for the whole probe.
    const bool is_long =
        task == Task::refine || (task == Task::probe && settings().probe.when != ProbeWhen::always);
    if (is_long && device.kind != DeviceKind::cpu && prober().occupancy(device, stop).unknowable) {
      log_device(Severity::info, device, unknowable_reason);
      if (task == Task::refine) return with_schedule([&] { schedule_.never_refine(device); });
      task = Task::first_probe;
    }
    if (task != Task::borrow && task != Task::spot_check) {
      probe(runner, device, task, probe_settings(device), {});
      return;
    }
    runner.require_idle(device);
    task == Task::borrow ? borrow_profile(device, stop) : spot_check(device, stop);
  } catch (const ExclusiveMode& error) {
    bool news = false;
    with_schedule([&] { news = schedule_.exclusive(device, steady_now()); });
    if (news) log_device(Severity::warning, device, std::string{"not measuring, because "} + error.what());
  } catch (const Exception& error) {
    if (task == Task::spot_check && !is_busy(error)) with_schedule([&] { schedule_.demand_probe(device); });
    record_failure(device, task, error, stop);
  }
}

void Supervisor::defer(const Device& device, Task task, const std::string& reason) {
  bool news = false;
  with_schedule([&] {
    news = Schedule::needs_idle_node(task) ? schedule_.node_in_use(device, reason, steady_now())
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

// A failure here counts against no device, since each has been probed alone. `device` shows the state.
void Supervisor::measure_at_once(const Device& device, ProbeTrigger trigger, const std::stop_token& stop) {
  const std::vector<Device> devices = devices_that_pin(*overview());
  if (choose_for_copying_at_once(devices).empty() && trigger != ProbeTrigger::automatic) return;
  std::map<std::string, SharedLink> links;
  try {
    links = ProbeRunner{prober(), trigger, stop}.measure_shared_links(
        devices, [&] { with_schedule([&] { schedule_.running(device, Task::at_once, 0); }); });
    if (!links.empty()) log_line(Severity::info, "measured all GPUs at once");
  } catch (const Exception& error) {
    if (stop.stop_requested()) return;
    if (is_busy(error)) return defer(device, Task::at_once, error.what());
    log_line(Severity::warning, std::string{"the GPUs were not measured all at once: "} + error.what());
  }
  with_inventory([&] { inventory_.add_shared_links(links); }, [&] { schedule_.tried_at_once(); });
}

void Supervisor::spot_check(const Device& device, const std::stop_token& stop) {
  std::shared_ptr<const ServedProfile> served;
  double tolerance = 0;
  with_schedule([&] {
    schedule_.running(device, Task::spot_check, 0);
    if (const auto index = inventory_overview_.find(device.id))
      served = inventory_overview_.snapshots[*index].served;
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
std::string Supervisor::probe(const ProbeRunner& runner, const Device& device, Task task,
                              ProbeSettings settings, const ProbeObserver& observer) {
  const bool provisional = task == Task::first_probe && settings.effort != Effort::quick;
  if (provisional) settings = for_first_probe(std::move(settings));
  // Refining can wait, and would take CPUs and memory bandwidth from a job on any GPU.
  if (task == Task::refine) settings.neighbours = neighbours_of(device, overview()->devices);
  Schedule::Time start{};
  const auto report = [&](const Progress& progress) {
    const bool first = start == Schedule::Time{};
    if (first) {
      start = steady_now();
      log_device(Severity::info, device, fmt::format("probing, at {} effort", name_of(settings.effort)));
    }
    with_schedule([&] {
      if (first) ++counters_.probes;
      schedule_.running(device, task, progress.fraction);
    });
    if (observer) observer({label_of(device), progress.fraction, progress.activity});
  };
  Profile profile = runner.probe(device, settings, report);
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

void Supervisor::record_failure(const Device& device, Task task, const Exception& error,
                                const std::stop_token& stop) {
  if (stop.stop_requested()) return;
  if (is_busy(error)) return defer(device, task, error.what());
  log_device(Severity::error, device, error.what());
  with_schedule([&] {
    ++counters_.failed_probes;
    schedule_.failed(device, error.what(), steady_now());
    if (error.failure() == Failure::no_such_device) discovering_ = discovery_due_ = true;
  });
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
