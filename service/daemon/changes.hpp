#pragma once

#include <string>

#include "service/daemon/log.hpp"
#include "service/overview.hpp"

// The service's state in words, for an admin.
namespace copyplan {

void log_device(Severity severity, const Device& device, std::string_view text);

// Logs what is new: devices that came, went or were renumbered, stale profiles, trouble with the disk.
void log_changes(const Overview& before, const Overview& now);

// One line, for `systemctl status`.
std::string status_line(const Status& status);

}  // namespace copyplan
