#pragma once

#include <functional>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "service/health/checks.hpp"

namespace copyplan {

struct DoctorInput {
  std::span<const DeviceRecord> records;
  std::function<HostFacts()> read_host;
  std::function<SpotCheck(const DeviceRecord&)> measure;  // Empty to judge by the stored readings alone.
  std::string only_device_id;                             // The others then serve only as siblings.

  std::optional<int> expected_gpus;
  std::optional<double> min_bytes_per_second;
  std::span<const Profile> reference;

  // Asks the drivers anew at each call. Empty to count the records.
  std::function<std::vector<Device>()> list_devices;
  // By device id. It may be empty, and so may its result.
  std::function<std::map<std::string, SharedLink>()> measure_at_once;
};

// Measures each device, runs every check, and measures again those that fail one. A failure that repeats is
// confirmed; one that does not becomes a warning. An expectation is compared with the last probe of a
// device that cannot be measured, and a failure there counts as confirmed unless that probe was disturbed.
// The findings come device by device, and then the host's.
std::vector<Finding> examine(const DoctorInput& input);

}  // namespace copyplan
