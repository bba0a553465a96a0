#pragma once

#include <string>
#include <string_view>

#include "service/overview.hpp"

namespace copyplan {

// syslog's numbers.
enum class Severity { error = 3, warning = 4, info = 6 };

// One line on standard error, whatever the text holds: with a priority for the journal, else with the time.
void log_line(Severity severity, std::string_view text);

void log_device(Severity severity, const Device& device, std::string_view text);

// Logs what is new: devices that came, went or were renumbered, stale profiles, trouble with the disk.
void log_changes(const Overview& before, const Overview& now);

// One line, for `systemctl status`.
std::string status_line(const Status& status);

}  // namespace copyplan
