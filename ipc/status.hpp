#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "planner/model/profile.hpp"

namespace copyplan {

// What the service is doing about a device. In every state the device may also have a profile to serve.
enum class DeviceState {
  ready,     // Nothing is left to do.
  queued,    // A spot check or a probe is due.
  checking,  // A spot check is running.
  probing,
  deferred,  // A probe is due, and another process is using the device.
  failed,    // The last probe failed. The reason says whether it will be tried again.
  unprobed,  // It has no profile, and is not probed unasked.
};
constexpr auto names_of(DeviceState /*tag*/) {
  return spelled("ready", "queued", "checking", "probing", "deferred", "failed", "unprobed");
}

struct ProfileSummary {
  std::uint64_t generation = 0;  // See Snapshot.
  Timestamp measured_at{};
  Effort effort = Effort::normal;
  Basis basis = Basis::measured;
  std::string basis_reason;
  bool operator==(const ProfileSummary&) const = default;
};

struct DeviceStatus {
  Device device;
  DeviceState state = DeviceState::queued;
  std::string reason;                     // For the state. Empty if there is nothing to say.
  double progress = 0;                    // From 0 to 1, while probing.
  int failures = 0;                       // Of probes, in a row.
  std::optional<ProfileSummary> profile;  // Unset if no question can be answered yet.
  bool operator==(const DeviceStatus&) const = default;
};

// Since the service started.
struct Counters {
  std::uint64_t requests = 0;  // Calls of any method.
  std::uint64_t plans = 0;     // Calls of Plan that were answered with a plan.
  std::uint64_t errors = 0;    // Calls that were answered with an error.
  std::uint64_t connections = 0;
  std::uint64_t refused_connections = 0;  // Refused or dropped for going past a limit.
  std::uint64_t probes = 0;
  std::uint64_t failed_probes = 0;
  bool operator==(const Counters&) const = default;
};

struct Status {
  std::string version;
  Timestamp started_at{};
  std::string database;
  std::string storage_problem;  // Why profiles are held in memory alone. Empty if they are stored.
  bool discovering = false;     // The list of devices is still that of the last run.
  std::vector<DeviceStatus> devices;
  std::vector<std::string> problems;  // Why an API has no device, and what to install.
  std::vector<std::string> notices;   // Such as a refused reload, or a corrupt database that was set aside.
  Counters counters;
  std::string host;           // Its name. Empty if unknown, as in an old export.
  Expectations expectations;  // From a daemon's configuration.
  bool operator==(const Status&) const = default;
};

}  // namespace copyplan
