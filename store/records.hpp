#pragma once

#include <algorithm>
#include <memory>
#include <string>
#include <vector>

#include "base/error.hpp"
#include "base/text.hpp"
#include "planner/model/profile.hpp"

namespace copyplan {

inline Timestamp timestamp_now() {
  return std::chrono::floor<std::chrono::seconds>(std::chrono::system_clock::now());
}

struct StoredDevice {
  Device device;
  Policy policy;
  bool operator==(const StoredDevice&) const = default;
};

// What the last discovery found.
struct StoredHost {
  std::string stamp;  // Of the circumstances in which it ran.
  std::vector<StoredDevice> devices;
  std::vector<std::string> problems;
  bool operator==(const StoredHost&) const = default;
};

struct StoredProfile {
  std::string device_id;  // Whose it is. With a forced import, the profile names another device.
  Fingerprint valid_for;
  Policy probed_under;   // What this ruled out was not measured.
  std::string imported;  // How the hardware that it measured differs. Empty if it does not.
  std::string drift;     // What a later spot check found, if that was something else.
  std::shared_ptr<const Profile> profile;
};

template <class Number>
bool cap_raised(const std::optional<Number>& before, const std::optional<Number>& now) {
  return before && (!now || *now > *before);
}

inline bool allows_more(const Policy& before, const Policy& now) {
  return cap_raised(before.max_threads, now.max_threads) || cap_raised(before.pin_budget, now.pin_budget) ||
         std::ranges::any_of(before.forbidden, [&](Strategy strategy) {
           return std::ranges::count(now.forbidden, strategy) == 0;
         });
}

// Such a profile would never age. Hosts that share a database may differ by a few minutes.
inline std::string future_date(const Profile& profile) {
  if (profile.measured_at <= timestamp_now() + std::chrono::minutes{10}) return {};
  return "it is dated " + format_timestamp(profile.measured_at) + ", which is in the future";
}

// The profile under the device's present name and number, labelled if it is stale or imported.
inline ServedProfile serve(const StoredDevice& device, const StoredProfile& record) {
  ServedProfile served = labelled(*record.profile);
  served.policy = device.policy;
  // The fingerprint stays the measured one, so that an export cannot pass a stale profile off as fresh.
  served.profile.device = device.device;
  served.profile.device.fingerprint = record.profile->device.fingerprint;

  std::string change = describe_change(record.valid_for, device.device.fingerprint);
  if (change.empty()) change = record.drift;
  if (change.empty()) change = future_date(*record.profile);
  if (change.empty() && allows_more(record.probed_under, device.policy)) {
    change = "the configuration now allows more than was measured";
  }
  if (!change.empty()) {
    const std::string origin = record.imported.empty() ? served.basis_reason : record.imported;
    served.basis = Basis::stale;
    served.basis_reason = origin.empty() ? change : change + "; " + origin;
  } else if (!record.imported.empty()) {
    served.basis = Basis::imported;
    served.basis_reason = record.imported;
  }
  return served;
}

// Whether a question probes before it is answered, where no daemon does. `served` is null if there is no
// profile. A profile from another device is never replaced unless it is stale.
inline bool needs_probe(const ServedProfile* served, bool core_suffices) {
  if (served == nullptr || served->basis == Basis::stale) return true;
  return served->basis == Basis::measured && served->profile.core_only && !core_suffices;
}

enum class StoreFault {
  corrupt,
  refused,      // Another program's file, or a newer version's.
  unavailable,  // For now: a full disk, no permission.
  locked,       // By another process, for longer than we would wait.
};

class StoreError : public Exception {
 public:
  StoreError(StoreFault fault, const std::string& message)
      : Exception{fault == StoreFault::corrupt || fault == StoreFault::refused ? Failure::bad_input
                                                                               : Failure::failed,
                  message},
        fault_{fault} {}
  StoreFault fault() const { return fault_; }

 private:
  StoreFault fault_;
};

}  // namespace copyplan
