#include "service/schedule.hpp"

#include <algorithm>
#include <cmath>
#include <tuple>
#include <utility>

#include <fmt/core.h>

#include "base/text.hpp"

namespace copyplan {

void Schedule::review(const Overview& overview, const ProbingSettings& settings) {
  settings_ = settings;
  std::erase_if(entries_, [&](const auto& entry) {
    return std::ranges::count(overview.devices, entry.first, &Device::id) == 0;
  });
  for (const Device& device : overview.devices) {
    const auto known = entries_.find(device.id);
    if (known != entries_.end() &&
        (known->second.fingerprint == device.fingerprint || known->second.running)) {
      known->second.fingerprint = device.fingerprint;
    } else {
      entries_[device.id] = {.fingerprint = device.fingerprint,
                             .probe_owed = settings.when == ProbeWhen::always};
    }
  }
}

void Schedule::forgive() {
  for (auto& [id, entry] : entries_) {
    entry.failures = 0;
    entry.failure.clear();
    entry.not_before = {};
  }
}

std::optional<Schedule::Task> Schedule::wanted(const Entry& entry, const Snapshot& snapshot) const {
  if (settings_.when == ProbeWhen::never || entry.failures > settings_.retries) return std::nullopt;
  const ServedProfile* served = snapshot.served.get();
  if (served == nullptr || served->basis == Basis::stale || entry.probe_owed) return Task::probe;
  if (served->basis == Basis::imported) return std::nullopt;
  if (!served->profile.disturbance.empty() || served->profile.core_only) return Task::probe;
  if (entry.check_owed && settings_.spot_check) return Task::spot_check;
  return std::nullopt;
}

std::optional<Schedule::ScheduledTask> Schedule::next(const Overview& overview, Time now) const {
  // Devices that cannot answer at all come first, and spot checks last.
  const auto rank = [&](const ScheduledTask& scheduled) {
    return std::tuple{std::max(scheduled.due, now), overview.snapshots[scheduled.device].served != nullptr,
                      scheduled.task == Task::spot_check};
  };
  std::optional<ScheduledTask> best;
  for (std::size_t i = 0; i < overview.devices.size(); ++i) {
    const Entry& entry = entries_.at(overview.devices[i].id);
    const auto task = wanted(entry, overview.snapshots[i]);
    if (!task) continue;
    const ScheduledTask scheduled{i, *task, entry.not_before};
    if (!best || rank(scheduled) < rank(*best)) best = scheduled;
  }
  return best;
}

void Schedule::running(const Device& device, Task task, double progress) {
  Entry& entry = entries_[device.id];
  entry.running = task;
  entry.progress = progress;
  entry.busy.clear();
}

void Schedule::succeeded(const Device& device) {
  Entry& entry = entries_[device.id];
  entry = {.fingerprint = entry.fingerprint, .check_owed = false};
}

bool Schedule::deferred(const Device& device, std::string reason, Time now) {
  Entry& entry = entries_[device.id];
  entry.running.reset();
  entry.not_before = later_by(now, settings_.busy_interval);
  return std::exchange(entry.busy, std::move(reason)).empty();
}

void Schedule::failed(const Device& device, std::string reason, Time now) {
  Entry& entry = entries_[device.id];
  entry.running.reset();
  entry.busy.clear();
  entry.check_owed = false;
  entry.failure = std::move(reason);
  ++entry.failures;
  entry.not_before = later_by(now, backoff(entry));
}

void Schedule::demand_probe(const Device& device) { entries_[device.id].probe_owed = true; }

void Schedule::imported(const Device& device) {
  if (!entries_[device.id].running) succeeded(device);
}

Seconds Schedule::backoff(const Entry& entry) const {
  return std::min(settings_.retry_interval * std::exp2(entry.failures - 1), Seconds{7 * 86400});
}

void Schedule::describe(Overview& overview) const {
  for (std::size_t i = 0; i < overview.devices.size(); ++i) {
    describe(entries_.at(overview.devices[i].id), overview.snapshots[i], overview.status.devices[i]);
  }
}

void Schedule::describe(const Entry& entry, const Snapshot& snapshot, DeviceStatus& status) const {
  const auto task = wanted(entry, snapshot);
  const char* what = task == Task::probe ? "probe" : "spot check";
  status.failures = entry.failures;
  if (entry.running) {
    status.state = entry.running == Task::probe ? DeviceState::probing : DeviceState::checking;
    status.progress = entry.progress;
  } else if (task && !entry.busy.empty()) {
    status.state = DeviceState::deferred;
    status.reason = fmt::format("the {} waits, because {}", what, entry.busy);
  } else if (!entry.failure.empty()) {
    status.state = DeviceState::failed;
    status.reason = entry.failure + (task ? "; it is tried again after " + format_time(backoff(entry))
                                          : "; `copyplan probe` tries again");
  } else if (task) {
    status.state = DeviceState::queued;
    status.reason = fmt::format("a {} is due", what);
  } else if (!snapshot.served) {
    status.reason = "the configuration says never to probe unasked; `copyplan probe` does it";
  }
}

}  // namespace copyplan
