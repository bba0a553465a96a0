#pragma once

#include <algorithm>
#include <chrono>
#include <cmath>
#include <map>
#include <optional>
#include <string>
#include <tuple>
#include <utility>

#include <fmt/core.h>

#include "base/text.hpp"
#include "config/settings.hpp"
#include "service/borrowing.hpp"
#include "service/overview.hpp"
#include "service/probe_runner.hpp"

namespace copyplan {

// Decides which device is measured when. It does nothing itself and reads no clock.
class Schedule {
 public:
  using Time = std::chrono::steady_clock::time_point;

  // The most pressing first.
  enum class Task {
    borrow,       // A spot check, to see whether a like device's profile will do for now.
    first_probe,  // A quick one, where there is no sound profile.
    probe,
    spot_check,
    refine,   // A probe in place of a provisional profile, while the whole node is idle.
    at_once,  // All GPUs copy at once, where a profile lacks the result. The node must be idle too.
  };
  struct ScheduledTask {
    std::size_t device;  // In the overview.
    Task task;
    Time due;
  };

  static constexpr bool needs_idle_node(Task task) { return task >= Task::refine; }

  static Time later_by(Time time, Seconds delay) {
    return time + std::chrono::duration_cast<Time::duration>(delay);
  }

  // Takes in devices that have come, gone or changed.
  void review(const Overview& overview, const Settings& settings) {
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

  // Gives the devices that failed another chance.
  void reset_failures() {
    for (auto& [id, state] : devices_) {
      state.failures = 0;
      state.failure.clear();
      state.not_before = {};
      state.tried_at_once = false;
    }
    no_refining_before_ = {};
  }

  // The most pressing of those due by `now`, else the next to fall due.
  std::optional<ScheduledTask> next(const Overview& overview, Time now) const {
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

  void running(const Device& device, Task task, double progress) {
    DeviceSchedule& state = devices_[device.id];
    state.running = task;
    state.progress = progress;
    state.busy.clear();
    state.exclusive = false;
    if (needs_idle_node(task)) node_busy_.clear();
  }

  void succeeded(const Device& device) {
    DeviceSchedule& state = devices_[device.id];
    state = {.fingerprint = state.fingerprint, .check_due = false};
  }

  void could_not_borrow(const Device& device) {
    DeviceSchedule& state = devices_[device.id];
    state.running.reset();
    state.tried_borrowing = true;
  }

  void tried_at_once() {
    for (auto& [id, state] : devices_) {
      if (state.running == Task::at_once) state.running.reset();
      state.tried_at_once = true;
    }
  }

  // These three put the work off, and return true the first time, so that the caller logs it once.
  bool deferred(const Device& device, std::string reason, Time now) {
    DeviceSchedule& state = devices_[device.id];
    state.running.reset();
    state.exclusive = false;
    state.not_before = later_by(now, settings_.busy_interval);
    return std::exchange(state.busy, std::move(reason)).empty();
  }

  // Defers all that needs an idle node.
  bool node_in_use(const Device& device, std::string reason, Time now) {
    devices_[device.id].running.reset();
    no_refining_before_ = later_by(now, settings_.busy_interval);
    return std::exchange(node_busy_, std::move(reason)).empty();
  }

  bool exclusive(const Device& device, Time now) {
    DeviceSchedule& state = devices_[device.id];
    state.not_before = later_by(now, settings_.busy_interval);
    return !std::exchange(state.exclusive, true);
  }

  // Nothing would show a job on the device, so it keeps its quick profile until a probe is ordered.
  void never_refine(const Device& device) { devices_[device.id].may_refine = false; }

  void failed(const Device& device, std::string reason, Time now) {
    DeviceSchedule& state = devices_[device.id];
    state.running.reset();
    state.busy.clear();
    state.check_due = false;
    state.failure = std::move(reason);
    ++state.failures;
    state.not_before = later_by(now, backoff(state));
  }

  void demand_probe(const Device& device) { devices_[device.id].probe_due = true; }

  void imported(const Device& device) {
    if (!devices_[device.id].running) succeeded(device);
  }

  // Fills in each device's state and reason.
  void describe(Overview& overview) const {
    for (std::size_t i = 0; i < overview.devices.size(); ++i) {
      describe(devices_.at(overview.devices[i].id), overview.snapshots[i], overview.status.devices[i]);
    }
  }

 private:
  struct DeviceSchedule {
    Fingerprint fingerprint;
    bool check_due = true;
    bool probe_due = false;
    bool has_lender = false;
    bool tried_borrowing = false;
    bool lacks_shared_link = false;
    bool tried_at_once = false;
    bool exclusive = false;
    bool may_refine = true;
    std::optional<Task> running;
    double progress = 0;
    int failures = 0;
    std::string failure;
    std::string busy;
    Time not_before{};
  };

  static bool is_spot_check(Task task) {
    return task == Task::spot_check || task == Task::borrow || task == Task::at_once;
  }

  static const char* noun_for(Task task) {
    if (task == Task::refine) return "finer probe";
    if (task == Task::at_once) return "check of all GPUs at once";
    return is_spot_check(task) ? "spot check" : "probe";
  }

  std::optional<Task> wanted(const DeviceSchedule& state, const Snapshot& snapshot) const {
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
    if (profile.provisional && state.may_refine) return Task::refine;
    return state.lacks_shared_link && !state.tried_at_once ? std::optional{Task::at_once} : std::nullopt;
  }

  void describe(const DeviceSchedule& state, const Snapshot& snapshot, DeviceStatus& status) const {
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
    } else if (!state.may_refine) {
      status.reason = unknowable_reason;
    }
  }

  Seconds backoff(const DeviceSchedule& state) const {
    return std::min(settings_.retry_interval * std::exp2(state.failures - 1), Seconds{7 * 86400});
  }

  ProbingSettings settings_;
  std::map<std::string, DeviceSchedule> devices_;
  std::string node_busy_;  // Why refining waits.
  Time no_refining_before_{};
};

}  // namespace copyplan
