#pragma once

#include <functional>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "service/health/finding.hpp"
#include "service/health/host.hpp"
#include "service/health/record.hpp"

// Each check is a pure function. It leaves Finding::device_id and Finding::confirmed to its caller.
namespace copyplan {

// An attempt to measure a device now.
struct SpotCheck {
  enum class Result {
    measured,
    skipped,  // It is in use, or measuring was not wanted.
    absent,   // This process's drivers do not list it.
    failed,
  };
  Result result = Result::skipped;
  std::string reason;  // Unless it was measured.
  Readings readings;
};

struct CheckedDevice {
  const DeviceRecord* record = nullptr;
  SpotCheck spot;

  const Device& device() const { return record->status.device; }
  const Profile* profile() const { return record->served ? &record->served->profile : nullptr; }
  bool fresh() const { return spot.result == SpotCheck::Result::measured; }

  // The fresh ones, else the profile's, unless that measured other hardware. Null if there are none.
  const Readings* readings() const {
    if (fresh()) return &spot.readings;
    return profile() && !record->foreign() ? &profile()->readings : nullptr;
  }
};

// A rate below sound_share of the expected one is a warning, and below this share a failure.
inline constexpr double fail_below_share = 0.7;

Finding check_device(const CheckedDevice& subject, const HostFacts& host);
Finding check_link(const CheckedDevice& subject, const HostFacts& host);
Finding check_bandwidth_history(const CheckedDevice& subject);
Finding check_bandwidth_siblings(const CheckedDevice& subject, std::span<const CheckedDevice> all,
                                 const HostFacts& host);
Finding check_shared_link(const CheckedDevice& subject);
Finding check_numa(const CheckedDevice& subject, const HostFacts& host);
Finding check_overlap(const CheckedDevice& subject);
Finding check_implicit_transfers(const CheckedDevice& subject);  // Where the API has them.
Finding check_profile(const CheckedDevice& subject);
Finding check_strategies(const CheckedDevice& subject);

Finding check_memlock(const HostFacts& host, std::span<const CheckedDevice> all);
Finding check_huge_pages(const HostFacts& host);
Finding check_opencl_registration(const HostFacts& host);

// The rest check what an admin says that a node must have.

// The devices that stand for a node: one for each GPU, or all of them on a node that has no GPU.
std::vector<Device> judged_devices(std::span<const Device> devices);

Finding check_gpu_count(std::span<const Device> devices, int expected);
Finding check_min_bandwidth(const CheckedDevice& subject, double least_bytes_per_second);

// Whether the node has as many of each model as the reference.
Finding check_reference_models(std::span<const Device> devices, std::span<const Profile> reference);

// Unset if the reference has no device of its model.
std::optional<Finding> check_reference(const CheckedDevice& subject, std::span<const Profile> reference);

// Whether it says that an expectation could not be judged.
inline bool leaves_expectation_open(const Finding& finding) {
  return finding.grade == Grade::unknown &&
         (finding.check == Check::min_bandwidth || finding.check == Check::reference);
}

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
