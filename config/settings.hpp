#pragma once

#include <sys/types.h>

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "planner/model/device.hpp"
#include "planner/model/profile.hpp"

namespace copyplan {

// When a device is probed without being asked.
enum class ProbeWhen { needed, always, never };
constexpr auto names_of(ProbeWhen /*tag*/) { return spelled("needed", "always", "never"); }

struct ProbingSettings {
  ProbeWhen when = ProbeWhen::needed;
  Effort effort = Effort::normal;
  std::optional<Seconds> time_budget;
  std::optional<Seconds> deadline;  // After which a worker counts as hung.
  Bytes host_memory = 6 * GiB;
  Bytes device_memory = 2 * GiB;
  std::optional<Seconds> max_age;
  bool spot_check = true;
  bool borrow = true;           // A device may start from the profile of a like one.
  double drift = 0.25;          // The change in a spot check's times that calls for a probe.
  Seconds busy_interval{60};    // Between looks at a device that another process uses.
  int retries = 3;              // After a failed probe.
  Seconds retry_interval{30};   // Doubles with each failure.
  Seconds rescan_interval{60};  // Between looks at sysfs for a changed device or driver.
  bool operator==(const ProbingSettings&) const = default;
};

// Of the rules that match a device, a later one overrides an earlier one, and forbidden strategies add up.
struct DeviceRule {
  std::string match;  // "all", an API, or a selector.
  std::optional<bool> enabled;
  std::optional<Effort> effort;
  Policy policy;
  bool operator==(const DeviceRule&) const = default;
};

struct Limits {
  int connections_per_user = 1024;
  Seconds idle_timeout{60};
  bool operator==(const Limits&) const = default;
};

struct MetricsListener {
  std::string address = "127.0.0.1";
  std::uint16_t port = 0;
  bool operator==(const MetricsListener&) const = default;
};

struct Settings {
  std::string socket = "/run/copyplan/copyplan.sock";
  std::string database = "/var/lib/copyplan/copyplan.db";
  std::string admin_group;  // A name or a number. Empty if only root and the daemon's user are admins.
  bool admins_in_containers = false;  // Whether a caller in another PID namespace may be an admin.
  int history = 16;                   // Profiles kept per device.
  ProbingSettings probe;
  std::vector<DeviceRule> devices;
  Limits limits;
  std::optional<MetricsListener> metrics;
  std::string feature_file;  // For Kubernetes' node-feature-discovery. Empty for none.
  Expectations doctor;
  bool operator==(const Settings&) const = default;
};

// What the rules come to for one device.
struct DeviceSettings {
  bool enabled = true;
  Effort effort = Effort::normal;
  Policy policy;
};
DeviceSettings settings_for(const Settings& settings, const Device& device);

inline constexpr std::size_t max_config_bytes = 64 * KiB;

// Both throw bad_input, as "ORIGIN:LINE:COLUMN: what is wrong".
Settings parse_settings(std::string_view yaml, std::string_view origin);
Settings load_settings(const std::string& path);

// Takes a name or a number. Throws bad_input if this host has no group of that name.
gid_t admin_group_id(const std::string& name);

// For DeviceRule::match. Throws bad_input if it could never name a device.
bool rule_matches(std::string_view match, const Device& device);

}  // namespace copyplan
