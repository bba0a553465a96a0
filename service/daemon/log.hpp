#pragma once

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <string>
#include <string_view>

#include <fmt/core.h>

#include "base/text.hpp"
#include "service/overview.hpp"
#include "store/records.hpp"

namespace copyplan {

// syslog's numbers.
enum class Severity { error = 3, warning = 4, info = 6 };

// The variable alone is not enough: it is inherited by programs whose output goes elsewhere.
inline bool logs_to_journal() {
  const char* stream = std::getenv("JOURNAL_STREAM");
  struct stat facts {};
  return stream != nullptr && fstat(STDERR_FILENO, &facts) == 0 &&
         stream == fmt::format("{}:{}", facts.st_dev, facts.st_ino);
}

// One line on standard error, whatever the text holds: with a priority for the journal, else with the time.
inline void log_line(Severity severity, std::string_view text) {
  static const bool journal = logs_to_journal();
  const char* label = severity == Severity::error     ? "error: "
                      : severity == Severity::warning ? "warning: "
                                                      : "";
  const std::string line =
      journal ? fmt::format("<{}>{}\n", static_cast<int>(severity), printable(text))
              : fmt::format("{} {}{}\n", format_timestamp(timestamp_now()), label, printable(text));
  [[maybe_unused]] const ssize_t written = write(STDERR_FILENO, line.data(), line.size());
}

inline void log_device(Severity severity, const Device& device, std::string_view text) {
  log_line(severity, fmt::format("{}: {}", label_of(device), text));
}

inline std::string staleness_of(const DeviceStatus& status) {
  return status.profile && status.profile->basis == Basis::stale ? status.profile->basis_reason : "";
}

inline void log_device_changes(const DeviceStatus* before, const DeviceStatus& now) {
  const std::string label = label_of(now.device);
  if (before == nullptr) {
    log_line(Severity::info,
             fmt::format("{}: {}, {}", label, now.device.name,
                         now.profile ? "with a profile from " + format_timestamp(now.profile->measured_at)
                                     : "with no profile"));
  } else if (before->device.ordinal != now.device.ordinal) {
    log_line(Severity::info, fmt::format("{} is now {}", label_of(before->device), label));
  }
  const std::string staleness = staleness_of(now);
  if (!staleness.empty() && (before == nullptr || staleness != staleness_of(*before))) {
    log_line(Severity::warning, fmt::format("{}: the profile is stale: {}", label, staleness));
  }
}

inline void log_new_lines(Severity severity, const std::vector<std::string>& before,
                          const std::vector<std::string>& now) {
  for (const std::string& line : now) {
    if (std::ranges::count(before, line) == 0) log_line(severity, line);
  }
}

// Logs what is new: devices that came, went or were renumbered, stale profiles, trouble with the disk.
inline void log_changes(const Overview& before, const Overview& now) {
  log_new_lines(Severity::warning, before.status.notices, now.status.notices);
  log_new_lines(Severity::info, before.status.problems, now.status.problems);
  for (const Device& device : before.devices) {
    if (!now.find(device.id)) {
      log_line(Severity::warning, fmt::format("{}: {} is no longer served", label_of(device), device.name));
    }
  }
  for (const DeviceStatus& status : now.status.devices) {
    const auto index = before.find(status.device.id);
    log_device_changes(index ? &before.status.devices[*index] : nullptr, status);
  }
  const std::string& problem = now.status.storage_problem;
  if (problem == before.status.storage_problem) return;
  if (problem.empty()) return log_line(Severity::info, "the database can be written again");
  log_line(Severity::error, "answers come from memory, and new profiles are not stored: " + problem);
}

// One line, for `systemctl status`.
inline std::string status_line(const Status& status) {
  if (status.devices.empty()) return status.discovering ? "Looking for devices" : "No device was found";
  const auto served =
      std::ranges::count_if(status.devices, [](const auto& device) { return device.profile.has_value(); });
  std::string line = fmt::format("Serving {} of {} devices", served, status.devices.size());
  for (const DeviceStatus& device : status.devices) {
    if (device.state != DeviceState::ready) {
      line += fmt::format("; {} {}", label_of(device.device), name_of(device.state));
    }
  }
  return status.storage_problem.empty() ? line : line + "; from memory, as the database cannot be written";
}

}  // namespace copyplan
