#include "service/schedule.hpp"

#include <algorithm>
#include <cmath>
#include <tuple>
#include <utility>

#include <fmt/core.h>

#include "base/text.hpp"
#include "service/borrowing.hpp"
#include "service/probe_runner.hpp"

namespace copyplan {
namespace {

bool is_spot_check(Schedule::Task task) {
  return task == Schedule::Task::spot_check || task == Schedule::Task::borrow ||
         task == Schedule::Task::at_once;
}

const char* noun_for(Schedule::Task task) {
  if (task == Schedule::Task::refine) return "finer probe";
  if (task == Schedule::Task::at_once) return "check of all GPUs at once";
  return is_spot_check(task) ? "spot check" : "probe";
}

}  // namespace

void Schedule::review(const Overview& overview, const Settings& settings) {
  settings_ = settings.probe;
  std::erase_if(devices_, [&](const auto& state) {
    return std::ranges::count(overview.devices, state.first, &Device::id) == 0;
  });
  const std::vector<Device> together = choose_for_copying_at_once(devices_that_pin(overview));
  for (std::size_t i = 0; i < overview.devices.size(); ++i) {
    const Device& device = overview.devices[i];
    const auto known = devices_.find(device.id);
    if (known != devices_.end() &&
        (known->second.fingerprint == device.fingerprint || known->second.running)) {
      known->second.fingerprint = device.fingerprint;
    } else {
      devices_[device.id] = {.fingerprint = device.fingerprint,
                             .probe_due = settings_.when == ProbeWhen::always};
    }
    devices_[device.id].has_lender =
        settings_.borrow && !lenders_for(overview, device, settings_for(settings, device).policy).empty();
    devices_[device.id].lacks_shared_link = std::ranges::count(together, device.id, &Device::id) > 0 &&
                                            !overview.snapshots[i].served->profile.readings.shared;
  }
}

void Schedule::reset_failures() {
  for (auto& [id, state] : devices_) {
    state.failures = 0;
    state.failure.clear();
    state.not_before = {};
    state.tried_at_once = false;
  }
  no_refining_before_ = {};
}

std::optional<Schedule::Task> Schedule::wanted(const DeviceSchedule& state, const Snapshot& snapshot) const {
  if (settings_.when == ProbeWhen::never || state.failures > settings_.retries) return std::nullopt;
  const ServedProfile* served = snapshot.served.get();
  const bool may_borrow = state.has_lender && !state.tried_borrowing && state.failures == 0;
  const Task first = may_borrow ? Task::borrow : Task::first_probe;
  if (served == nullptr || served->basis == Basis::stale) return first;
  if (state.probe_due) return Task::probe;
  const Profile& profile = served->profile;
  if (served->basis == Basis::imported) return std::nullopt;
  if (!profile.disturbance.empty() || profile.core_only) return first;
  if (state.check_due && settings_.spot_check) return Task::spot_check;
  if (profile.provisional) return Task::refine;
  return state.lacks_shared_link && !state.tried_at_once ? std::optional{Task::at_once} : std::nullopt;
}

std::optional<Schedule::ScheduledTask> Schedule::next(const Overview& overview, Time now) const {
  // Devices that cannot answer at all come first. Among those, GPUs do, by the order of their APIs.
  const auto rank = [&](const ScheduledTask& scheduled) {
    const Device& device = overview.devices[scheduled.device];
    return std::tuple{std::max(scheduled.due, now), overview.snapshots[scheduled.device].served != nullptr,
                      std::max(scheduled.task, Task::first_probe), device.kind == DeviceKind::cpu,
                      device.api};
  };
  std::optional<ScheduledTask> best;
  for (std::size_t i = 0; i < overview.devices.size(); ++i) {
    const DeviceSchedule& state = devices_.at(overview.devices[i].id);
    const auto task = wanted(state, overview.snapshots[i]);
    if (!task) continue;
    const ScheduledTask scheduled{
        i, *task,
        needs_idle_node(*task) ? std::max(state.not_before, no_refining_before_) : state.not_before};
    if (!best || rank(scheduled) < rank(*best)) best = scheduled;
  }
  return best;
}

void Schedule::running(const Device& device, Task task, double progress) {
  DeviceSchedule& state = devices_[device.id];
  state.running = task;
  state.progress = progress;
  state.busy.clear();
  state.exclusive = false;
  if (needs_idle_node(task)) node_busy_.clear();
}

void Schedule::succeeded(const Device& device) {
  DeviceSchedule& state = devices_[device.id];
  state = {.fingerprint = state.fingerprint, .check_due = false};
}

void Schedule::could_not_borrow(const Device& device) {
  DeviceSchedule& state = devices_[device.id];
  state.running.reset();
  state.tried_borrowing = true;
}

void Schedule::tried_at_once() {
  for (auto& [id, state] : devices_) {
    if (state.running == Task::at_once) state.running.reset();
    state.tried_at_once = true;
  }
}

bool Schedule::node_in_use(const Device& device, std::string reason, Time now) {
  devices_[device.id].running.reset();
  no_refining_before_ = later_by(now, settings_.busy_interval);
  return std::exchange(node_busy_, std::move(reason)).empty();
}

bool Schedule::exclusive(const Device& device, Time now) {
  DeviceSchedule& state = devices_[device.id];
  state.not_before = later_by(now, settings_.busy_interval);
  return !std::exchange(state.exclusive, true);
}

bool Schedule::deferred(const Device& device, std::string reason, Time now) {
  DeviceSchedule& state = devices_[device.id];
  state.running.reset();
  state.exclusive = false;
  state.not_before = later_by(now, settings_.busy_interval);
  return std::exchange(state.busy, std::move(reason)).empty();
}

void Schedule::failed(const Device& device, std::string reason, Time now) {
  DeviceSchedule& state = devices_[device.id];
  state.running.reset();
  state.busy.clear();
  state.check_due = false;
  state.failure = std::move(reason);
  ++state.failures;
  state.not_before = later_by(now, backoff(state));
}

void Schedule::demand_probe(const Device& device) { devices_[device.id].probe_due = true; }

void Schedule::imported(const Device& device) {
  if (!devices_[device.id].running) succeeded(device);
}

Seconds Schedule::backoff(const DeviceSchedule& state) const {
  return std::min(settings_.retry_interval * std::exp2(state.failures - 1), Seconds{7 * 86400});
}

void Schedule::describe(Overview& overview) const {
  for (std::size_t i = 0; i < overview.devices.size(); ++i) {
    describe(devices_.at(overview.devices[i].id), overview.snapshots[i], overview.status.devices[i]);
  }
}

void Schedule::describe(const DeviceSchedule& state, const Snapshot& snapshot, DeviceStatus& status) const {
  auto task = wanted(state, snapshot);
  // A device whose profile is complete is ready, however long its node stays busy.
  if (task == Task::at_once && !node_busy_.empty()) task.reset();
  const std::string& busy = task == Task::refine ? node_busy_ : state.busy;
  status.failures = state.failures;
  if (state.running) {
    status.state = is_spot_check(*state.running) ? DeviceState::checking : DeviceState::probing;
    status.progress = state.progress;
  } else if (task && state.exclusive) {
    status.reason = exclusive_mode_reason;  // It stays ready or unprobed, so that nobody waits for it.
  } else if (task && !busy.empty()) {
    status.state = DeviceState::deferred;
    status.reason = fmt::format("the {} waits, because {}", noun_for(*task), busy);
  } else if (!state.failure.empty()) {
    status.state = DeviceState::failed;
    status.reason = state.failure + (task ? "; it is tried again after " + format_time(backoff(state))
                                          : "; `copyplan probe` tries again");
  } else if (task) {
    status.state = DeviceState::queued;
    status.reason = fmt::format("a {} is due", noun_for(*task));
  } else if (!snapshot.served) {
    status.reason = "the configuration says never to probe unasked; `copyplan probe` does it";
  }
}

}  // namespace copyplan
