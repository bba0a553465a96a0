#pragma once

#include <algorithm>
#include <optional>
#include <vector>

#include "service/health/record.hpp"
#include "service/overview.hpp"

// Until it is probed, a device may use the profile of another of the same model.
namespace copyplan {

inline bool same_model_and_setup(const Device& a, const Device& b) {
  return a.id != b.id && same_model(a, b) && a.kind == DeviceKind::gpu && b.kind == DeviceKind::gpu &&
         a.memory_bytes == b.memory_bytes && a.fingerprint == b.fingerprint;
}

// The sound profiles that were measured on devices like this one, under the same rules. Those of its own
// NUMA node come first.
inline std::vector<const Profile*> lenders_for(const Overview& overview, const Device& device,
                                               const Policy& policy) {
  std::vector<const Profile*> lenders;
  for (const Snapshot& snapshot : overview.snapshots) {
    const ServedProfile* served = snapshot.served.get();
    if (served != nullptr && served->basis == Basis::measured && served->policy == policy &&
        served->profile.disturbance.empty() && !served->profile.core_only &&
        same_model_and_setup(served->profile.device, device)) {
      lenders.push_back(&served->profile);
    }
  }
  std::stable_partition(lenders.begin(), lenders.end(),
                        [&](const Profile* lender) { return lender->device.numa_node == device.numa_node; });
  return lenders;
}

// Twice what repeats on a sound link differ by.
inline constexpr double agreement = 0.1;

inline bool agrees(const Profile& profile, const Readings& own) {
  const Readings& theirs = profile.readings;
  return comparable(theirs, own) && theirs.link == own.link && rate_drift(profile, own, agreement).empty();
}

// The first of them that the device's own readings agree with, made into a profile of that device.
inline std::optional<Profile> borrow(const std::vector<const Profile*>& lenders, const Device& device,
                                     const Readings& own) {
  const auto lender = std::ranges::find_if(lenders, [&](const Profile* each) { return agrees(*each, own); });
  if (lender == lenders.end()) return std::nullopt;
  Profile profile = **lender;
  profile.borrowed_from = label_of(profile.device);
  profile.provisional = true;
  profile.device = device;
  profile.readings = own;
  profile.readings.overlaps = (*lender)->readings.overlaps;
  return profile;
}

}  // namespace copyplan
