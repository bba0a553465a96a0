#pragma once

#include <optional>
#include <span>
#include <string>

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

// A link that loses one generation or half of its lanes runs at half the rate, while repeats on a sound one
// differ by about 5%. The limits lie between the two.
inline constexpr double warn_below_share = sound_share;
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

}  // namespace copyplan
