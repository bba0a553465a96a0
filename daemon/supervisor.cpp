#include "daemon/supervisor.hpp"

#include <malloc.h>

#include <utility>

#include <fmt/core.h>

#include "base/text.hpp"
#include "daemon/changes.hpp"
#include "daemon/log.hpp"
#include "service/host_stamp.hpp"
#include "service/probe_conditions.hpp"

namespace copyplan {
namespace {

constexpr std::size_t most_commissions = 32;

Schedule::Time steady_now() { return std::chrono::steady_clock::now(); }

void log_device(Severity severity, const Device& device, std::string_view text) {
  log_line(severity, fmt::format("{}: {}", label_of(device), text));
}

}  // namespace

Supervisor::Supervisor(const Settings& settings, Prober prober, std::function<void()> changed)
    : prober_{std::move(prober)},
      changed_{std::move(changed)},
      inventory_{settings.database, settings},
      settings_{settings} {
  with_inventory([] {});
}

void Supervisor::start() {
  thread_ = std::jthread{[this](const std::stop_token& stop) { run(stop); }};
}

std::shared_ptr<const Overview> Supervisor::overview() const {
  const std::scoped_lock lock{mutex_};
  return published_;
}

void Supervisor::submit(ProbeJob job) {
  const std::scoped_lock lock{mutex_};
  if (jobs_.size() == most_commissions) {
    return job.refused({Failure::not_ready,
                        fmt::format("{} probes are waiting already, which is the limit", most_commissions)});
  }
  jobs_.push_back(std::move(job));
  woken_ = true;
  wakeup_.notify_one();
}

void Supervisor::configure(const Settings& settings) {
  with_inventory([&] { inventory_.configure(settings); },
                 [&] {
                   settings_ = settings;
                   schedule_.forgive();
                   discovering_ = discovery_owed_ = true;
                   discovery_failures_ = 0;
                 });
}

std::vector<Device> Supervisor::import_profiles(std::span<const Profile> profiles, const ImportOrder& order) {
  if (const auto now = overview(); !profiles.empty()) now->select(order.device);
  std::vector<Device> devices;
  with_inventory([&] { devices = inventory_.import_profiles(profiles, order); },
                 [&] {
                   for (const Device& device : devices) schedule_.imported(device);
                 });
  for (const Device& device : devices) log_device(Severity::info, device, "imported a profile");
  return devices;
}

std::vector<HistoryEntry> Supervisor::history(std::string_view selector) {
  const std::scoped_lock lock{inventory_mutex_};
  return inventory_.history(selector);
}

// Both changes appear in one overview.
void Supervisor::with_inventory(const std::function<void()>& change,
                                const std::function<void()>& reschedule) {
  const std::scoped_lock lock{inventory_mutex_};
  change();
  Overview stock = inventory_.overview();
  log_changes(stock_, stock);
  with_schedule([&] {
    stock_ = std::move(stock);
    if (reschedule) reschedule();
    woken_ = true;
  });
  wakeup_.notify_one();
}

void Supervisor::with_schedule(const std::function<void()>& change) {
  {
    const std::scoped_lock lock{mutex_};
    change();
    schedule_.review(stock_, settings_.probe);
    Overview overview = stock_;
    schedule_.describe(overview);
    overview.status.discovering = discovering_;
    overview.status.counters = counters_;
    if (!discovery_failure_.empty()) overview.status.problems.push_back(discovery_failure_);
    published_ = std::make_shared<const Overview>(std::move(overview));
  }
  changed_();
}

void Supervisor::run(const std::stop_token& stop) {
  // Here rather than at startup, since a long history takes a while, and what is served has its checksum.
  with_inventory([&] { inventory_.archive().check(); });
  while (!stop.stop_requested()) take_turn(stop);
}

void Supervisor::take_turn(const std::stop_token& stop) {
  std::unique_lock lock{mutex_};
  woken_ = false;
  const auto now = steady_now();
  const auto scheduled = schedule_.next(stock_, now);
  if (discovering_ || next_rescan_ <= now) {
    lock.unlock();
    return rescan(stop);
  }
  if (!jobs_.empty()) {
    const ProbeJob job = std::move(jobs_.front());
    jobs_.pop_front();
    discovery_owed_ = true;
    lock.unlock();
    rescan(stop);
    return carry_out(job, stop);
  }
  if (scheduled && scheduled->due <= now) {
    const Device device = stock_.devices[scheduled->device];
    lock.unlock();
    return keep(device, scheduled->task, stop);
  }
  const auto until = scheduled ? std::min(scheduled->due, next_rescan_) : next_rescan_;
  lock.unlock();
  malloc_trim(0);  // Reading a profile takes several times the memory that keeping it does.
  lock.lock();
  wakeup_.wait_until(lock, stop, until, [&] { return woken_; });
}

// Starts a worker only if something has changed. It is also the time to notice age, and to retry the disk.
void Supervisor::rescan(const std::stop_token& stop) {
  const std::string stamp = host_stamp(prober_.worker());
  bool wanted = false;
  {
    const std::scoped_lock lock{mutex_};
    if (std::exchange(stamp_, stamp) != stamp) {
      discovery_failures_ = 0;
      discovery_owed_ = true;
    }
    wanted = std::exchange(discovery_owed_, false) ||
             (discovery_failures_ != 0 && discovery_failures_ <= settings_.probe.retries);
  }
  std::optional<Discovery> found;
  std::string failure;
  try {
    if (wanted) found = prober().discover(stop);
  } catch (const Exception& error) {
    if (stop.stop_requested()) return;
    failure = fmt::format("looking for devices failed: {}", error.what());
    log_line(Severity::error, failure);
  }
  with_inventory([&] { found ? inventory_.adopt(*found, stamp) : inventory_.flush(); },
                 [&] {
                   if (wanted) discovery_failures_ = found ? 0 : discovery_failures_ + 1;
                   if (wanted) discovery_failure_ = failure;
                   discovering_ = discovery_owed_;  // By a reload meanwhile.
                   next_rescan_ = later_by(steady_now(), settings_.probe.rescan_interval);
                 });
}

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
      const std::string busy = order.force ? "" : why_busy(prober(), device, stop);
      error = busy.empty() ? probe(device, order.effort, job.observer, stop)
                           : busy + "; --force measures it all the same";
    } catch (const Exception& failure) {
      error = fail(device, failure, stop);
    }
    if (stop.stop_requested()) return;
    outcomes.push_back({device, steady_now() - start, std::move(error)});
  }
  job.done(std::move(outcomes));
}

void Supervisor::keep(const Device& device, Schedule::Task task, const std::stop_token& stop) {
  try {
    if (const std::string busy = why_busy(prober(), device, stop); !busy.empty()) {
      bool news = false;
      with_schedule([&] { news = schedule_.deferred(device, busy, steady_now()); });
      if (news) log_device(Severity::info, device, "not measuring for now, because " + busy);
    } else if (task == Schedule::Task::probe) {
      probe(device, std::nullopt, {}, stop);
    } else {
      spot_check(device, stop);
    }
  } catch (const Exception& error) {
    if (task == Schedule::Task::spot_check) with_schedule([&] { schedule_.demand_probe(device); });
    fail(device, error, stop);
  }
}

void Supervisor::spot_check(const Device& device, const std::stop_token& stop) {
  std::shared_ptr<const ServedProfile> served;
  double tolerance = 0;
  with_schedule([&] {
    schedule_.running(device, Schedule::Task::spot_check, 0);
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
std::string Supervisor::probe(const Device& device, std::optional<Effort> effort,
                              const ProbeObserver& observer, const std::stop_token& stop) {
  ProbeSettings settings = probe_settings(device);
  settings.effort = effort.value_or(settings.effort);
  log_device(Severity::info, device, fmt::format("probing, at {} effort", name_of(settings.effort)));
  const auto report = [&](const Progress& progress) {
    with_schedule([&] { schedule_.running(device, Schedule::Task::probe, progress.fraction); });
    if (observer) observer({label_of(device), progress.fraction, progress.activity});
  };
  with_schedule([&] { ++counters_.probes; });
  report({0, "starting"});
  const auto start = steady_now();
  Profile profile = prober().probe(device, settings, report, stop);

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
  return {own.effort, all.time_budget, all.host_memory, all.device_memory, own.policy};
}

Prober Supervisor::prober() const {
  const std::scoped_lock lock{mutex_};
  Prober prober = prober_;
  prober.set_deadline(settings_.probe.deadline);
  return prober;
}

}  // namespace copyplan
