#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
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

struct Snapshot {
  // Never zero. It differs whenever `served` does, restarts included: compare it for equality, not order.
  std::uint64_t generation = 0;
  std::shared_ptr<const ServedProfile> served;
};

// A stored profile, without its curves.
struct HistoryEntry {
  Timestamp measured_at{};
  Effort effort = Effort::normal;
  bool imported = false;  // Forced onto hardware other than that which it measured.
  Fingerprint fingerprint;
  Readings readings;
  bool operator==(const HistoryEntry&) const = default;
};

struct ProbeOrder {
  std::string device;            // A selector. Empty for every device.
  std::optional<Effort> effort;  // By default the configured one.
  bool force = false;            // Even while another process uses the device.
};

struct ProbeProgress {
  std::string device;  // Its label.
  double fraction = 0;
  std::string activity;
};
using ProbeObserver = std::function<void(const ProbeProgress&)>;

struct ProbeOutcome {
  Device device;
  Seconds duration{};
  std::string error;  // Why no new profile is served: a failure, a busy device, a disturbance. Else empty.
};

struct ImportOrder {
  std::string device;  // A selector. Empty to match each profile to its hardware.
  bool force = false;  // Onto different hardware too. Its answers are then labelled imported.
};

// The profiles of this host, from a daemon or from a database. Every call may throw Error. A selector is
// what select_device takes.
class Service {
 public:
  virtual ~Service() = default;

  // Neither of these probes.
  virtual Status status() = 0;
  virtual std::vector<Device> devices() = 0;

  // Throws not_ready, with the reason, if the device has no profile. If known_generation is still current,
  // `served` is null, which makes polling cheap.
  virtual Snapshot profile(std::string_view selector, std::uint64_t known_generation) = 0;
  Snapshot profile(std::string_view selector) { return profile(selector, 0); }

  // A profile that can answer this request, which may take less probing than one for any.
  virtual Snapshot profile_for(std::string_view selector, const PlanRequest& /*request*/) {
    return profile(selector);
  }

  // The stored profile of a device that is absent now, which its id or UUID names. Null if there is none.
  virtual std::shared_ptr<const ServedProfile> absent_profile(std::string_view /*id*/) { return nullptr; }

  // Newest first, from the profile that is being served. The device may be an absent one.
  virtual std::vector<HistoryEntry> history(std::string_view selector) = 0;

  // Returns when every device has its outcome. The observer may be empty.
  virtual std::vector<ProbeOutcome> probe(const ProbeOrder& order, const ProbeObserver& observer) = 0;

  // Returns once every device has a profile or will not get one unasked. Throws not_ready after the timeout.
  virtual Status wait(std::optional<Seconds> timeout) = 0;

  // Returns the devices that got a profile. Different hardware is bad_input, and then nothing is stored. With
  // force or a device, profiles for which no device is left are passed over.
  virtual std::vector<Device> import_profiles(std::span<const Profile> profiles,
                                              const ImportOrder& order) = 0;
};

}  // namespace copyplan
