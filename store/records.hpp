#pragma once

#include <memory>
#include <string>
#include <vector>

#include "base/error.hpp"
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

// The profile under the device's present name and number, labelled if it is stale or imported.
ServedProfile serve(const StoredDevice& device, const StoredProfile& record);

// Whether a question probes before it is answered, where no daemon does. `served` is null if there is no
// profile. A profile from another device is never replaced unless it is stale.
bool needs_probe(const ServedProfile* served, bool core_suffices);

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
