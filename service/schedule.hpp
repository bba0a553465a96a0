#pragma once

#include <chrono>
#include <map>
#include <optional>
#include <string>

#include "config/settings.hpp"
#include "service/overview.hpp"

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

  // Takes in devices that have come, gone or changed.
  void review(const Overview& overview, const Settings& settings);

  // Gives the devices that failed another chance.
  void reset_failures();

  // The most pressing of those due by `now`, else the next to fall due.
  std::optional<ScheduledTask> next(const Overview& overview, Time now) const;

  void running(const Device& device, Task task, double progress);
  void succeeded(const Device& device);
  void could_not_borrow(const Device& device);
  void tried_at_once();
  // These three put the work off, and return true the first time, so that the caller logs it once.
  bool deferred(const Device& device, std::string reason, Time now);
  bool node_in_use(const Device& device, std::string reason,
                   Time now);  // Defers all that needs an idle node.
  bool exclusive(const Device& device, Time now);
  void failed(const Device& device, std::string reason, Time now);
  void demand_probe(const Device& device);
  void imported(const Device& device);

  // Fills in each device's state and reason.
  void describe(Overview& overview) const;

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
    std::optional<Task> running;
    double progress = 0;
    int failures = 0;
    std::string failure;
    std::string busy;
    Time not_before{};
  };

  std::optional<Task> wanted(const DeviceSchedule& state, const Snapshot& snapshot) const;
  void describe(const DeviceSchedule& state, const Snapshot& snapshot, DeviceStatus& status) const;
  Seconds backoff(const DeviceSchedule& state) const;

  ProbingSettings settings_;
  std::map<std::string, DeviceSchedule> devices_;
  std::string node_busy_;  // Why refining waits.
  Time no_refining_before_{};
};

constexpr bool needs_idle_node(Schedule::Task task) { return task >= Schedule::Task::refine; }

inline Schedule::Time later_by(Schedule::Time time, Seconds delay) {
  return time + std::chrono::duration_cast<Schedule::Time::duration>(delay);
}

}  // namespace copyplan
