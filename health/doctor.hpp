#pragma once

#include <functional>
#include <span>
#include <string>
#include <vector>

#include "health/checks.hpp"

namespace copyplan {

struct DoctorInput {
  std::span<const DeviceRecord> records;
  std::function<HostFacts()> read_host;
  std::function<SpotCheck(const DeviceRecord&)> measure;  // Empty to judge by the stored readings alone.
  std::string only_device_id;                             // The others then serve only as siblings.
};

// Measures each device, runs every check, and measures again those that fail one. A failure that repeats is
// confirmed; one that does not becomes a warning. The findings come device by device, and then the host's.
std::vector<Finding> examine(const DoctorInput& input);

}  // namespace copyplan
