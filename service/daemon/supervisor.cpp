#include "service/daemon/supervisor.hpp"

#include <malloc.h>

#include <algorithm>
#include <utility>

#include <fmt/core.h>

#include "service/daemon/log.hpp"
#include "store/host_views.hpp"

namespace copyplan {
namespace {

constexpr std::size_t most_queued_orders = 32;

// A driver that comes up is found within a quarter of the time that it took, and one that never does costs
// little.
Seconds rediscovery_delay(Seconds down_for) { return std::clamp(down_for / 4, Seconds{1}, Seconds{15 * 60}); }

}  // namespace

Supervisor::Supervisor(const Settings& settings, std::function<void()> changed)
    : changed_{std::move(changed)}, inventory_{settings.database, settings}, settings_{settings} {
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
  if (jobs_.size() == most_queued_orders) {
    return job.refused({Failure::not_ready, fmt::format("{} probes are waiting already, which is the limit",
                                                        most_queued_orders)});
  }
  jobs_.push_back(std::move(job));
  woken_ = true;
  wakeup_.notify_one();
}

void Supervisor::configure(const Settings& settings) {
  with_inventory([&] { inventory_.configure(settings); },
                 [&] {
                   settings_ = settings;
                   schedule_.reset_failures();
                   discovering_ = discovery_due_ = true;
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

std::shared_ptr<const ServedProfile> Supervisor::absent_profile(std::string_view id) {
  const std::scoped_lock lock{inventory_mutex_};
  return inventory_.absent_profile(id);
}

std::vector<HistoryEntry> Supervisor::history(std::string_view selector) {
  const std::scoped_lock lock{inventory_mutex_};
  return inventory_.history(selector);
}

Settings Supervisor::settings() const {
  const std::scoped_lock lock{mutex_};
  return settings_;
}

void Supervisor::restore_lost_files() {
  if (const std::scoped_lock lock{inventory_mutex_}; !inventory_.archive().lost_a_file()) return;
  with_inventory([&] { inventory_.flush(); });
}

// Both changes appear in one overview.
void Supervisor::with_inventory(const std::function<void()>& change,
                                const std::function<void()>& reschedule) {
  const std::scoped_lock lock{inventory_mutex_};
  change();
  Overview latest = inventory_.overview();
  log_changes(inventory_overview_, latest);
  with_schedule([&] {
    inventory_overview_ = std::move(latest);
    if (reschedule) reschedule();
    woken_ = true;
  });
  wakeup_.notify_one();
}

void Supervisor::with_schedule(const std::function<void()>& change) {
  {
    const std::scoped_lock lock{mutex_};
    change();
    schedule_.review(inventory_overview_, settings_);
    Overview overview = inventory_overview_;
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
  while (!stop.stop_requested()) run_next(stop);
}

void Supervisor::run_next(const std::stop_token& stop) {
  std::unique_lock lock{mutex_};
  woken_ = false;
  const auto now = steady_now();
  const auto scheduled = schedule_.next(inventory_overview_, now);
  if (discovering_ || next_rescan_ <= now) {
    lock.unlock();
    return rescan(stop);
  }
  if (!jobs_.empty()) {
    const ProbeJob job = std::move(jobs_.front());
    jobs_.pop_front();
    discovery_due_ = true;
    lock.unlock();
    rescan(stop);
    return run_order(job, stop);
  }
  if (scheduled && scheduled->due <= now) {
    const Device device = inventory_overview_.devices[scheduled->device];
    lock.unlock();
    return run_task(device, scheduled->task, stop);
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
      discovery_due_ = true;
    }
    wanted = std::exchange(discovery_due_, false) ||
             (discovery_failures_ != 0 && discovery_failures_ <= settings_.probe.retries) ||
             (driver_down_since_ && next_rediscovery_ <= steady_now());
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
  if (found && found->incomplete) found->problems.emplace_back("a driver that cannot start is tried again");
  with_inventory([&] { found ? inventory_.adopt(*found, stamp) : inventory_.flush(); },
                 [&] {
                   if (wanted) discovery_failures_ = found ? 0 : discovery_failures_ + 1;
                   if (wanted) discovery_failure_ = failure;
                   discovering_ = discovery_due_;  // By a reload meanwhile.
                   plan_rescan(wanted, found);
                 });
}

void Supervisor::plan_rescan(bool looked, const std::optional<Discovery>& found) {
  const auto now = steady_now();
  next_rescan_ = Schedule::later_by(now, settings_.probe.rescan_interval);
  if (found && !found->incomplete) driver_down_since_.reset();
  if (found && found->incomplete && !driver_down_since_) driver_down_since_ = now;
  if (!driver_down_since_) return;
  if (looked) next_rediscovery_ = Schedule::later_by(now, rediscovery_delay(now - *driver_down_since_));
  next_rescan_ = std::min(next_rescan_, next_rediscovery_);
}

Prober Supervisor::prober() const {
  const std::scoped_lock lock{mutex_};
  Prober prober = prober_;
  prober.set_deadline(settings_.probe.deadline);
  return prober;
}

}  // namespace copyplan
