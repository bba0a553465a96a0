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

  enum class Task { spot_check, probe };
  struct ScheduledTask {
    std::size_t device;  // In the overview.
    Task task;
    Time due;
  };

  // Takes in devices that have come, gone or changed.
  void review(const Overview& overview, const ProbingSettings& settings);

  // Gives the devices that failed another chance.
  void forgive();

  // The most pressing of those due by `now`, else the next to fall due.
  std::optional<ScheduledTask> next(const Overview& overview, Time now) const;

  void running(const Device& device, Task task, double progress);
  void succeeded(const Device& device);
  bool deferred(const Device& device, std::string reason, Time now);  // Returns whether it was free before.
  void failed(const Device& device, std::string reason, Time now);
  void demand_probe(const Device& device);
  void imported(const Device& device);

  // Fills in each device's state and reason.
  void describe(Overview& overview) const;

 private:
  struct Entry {
    Fingerprint fingerprint;
    bool check_owed = true;
    bool probe_owed = false;
    std::optional<Task> running;
    double progress = 0;
    int failures = 0;
    std::string failure;
    std::string busy;
    Time not_before{};
  };

  std::optional<Task> wanted(const Entry& entry, const Snapshot& snapshot) const;
  void describe(const Entry& entry, const Snapshot& snapshot, DeviceStatus& status) const;
  Seconds backoff(const Entry& entry) const;

  ProbingSettings settings_;
  std::map<std::string, Entry> entries_;
};

inline Schedule::Time later_by(Schedule::Time time, Seconds delay) {
  return time + std::chrono::duration_cast<Schedule::Time::duration>(delay);
}

}  // namespace copyplan
