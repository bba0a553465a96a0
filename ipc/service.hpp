#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "ipc/status.hpp"

namespace copyplan {

struct Snapshot {
  // Never zero. It differs whenever `served` does, restarts included: compare it for equality, not order.
  std::uint64_t generation = 0;
  std::shared_ptr<const ServedProfile> served;
};

// A stored profile, without its curves.
struct HistoryEntry {
  Timestamp measured_at{};
  Effort effort = Effort::normal;
  bool imported = false;  // Forced onto hardware other than that which it measured.
  Fingerprint fingerprint;
  Readings readings;
  bool operator==(const HistoryEntry&) const = default;
};

struct ProbeOrder {
  std::string device;            // A selector. Empty for every device.
  std::optional<Effort> effort;  // By default the configured one.
  bool force = false;            // Even while another process uses the device.
};

struct ProbeProgress {
  std::string device;  // Its label.
  double fraction = 0;
  std::string activity;
};
using ProbeObserver = std::function<void(const ProbeProgress&)>;

struct ProbeOutcome {
  Device device;
  Seconds duration{};
  std::string error;  // Why no new profile is served: a failure, a busy device, a disturbance. Else empty.
};

struct ImportOrder {
  std::string device;  // A selector. Empty to match each profile to its hardware.
  bool force = false;  // Onto different hardware too. Its answers are then labelled imported.
};

// The profiles of this host, from a daemon or from a database. Every call may throw Error. A selector is
// what select_device takes.
class Service {
 public:
  virtual ~Service() = default;

  // Neither of these probes.
  virtual Status status() = 0;
  virtual std::vector<Device> devices() = 0;

  // Throws not_ready, with the reason, if the device has no profile. If known_generation is still current,
  // `served` is null, which makes polling cheap.
  virtual Snapshot profile(std::string_view selector, std::uint64_t known_generation) = 0;
  Snapshot profile(std::string_view selector) { return profile(selector, 0); }

  // A profile that can answer this request, which may take less probing than one for any.
  virtual Snapshot profile_for(std::string_view selector, const PlanRequest& /*request*/) {
    return profile(selector);
  }

  // Newest first, from the profile that is being served.
  virtual std::vector<HistoryEntry> history(std::string_view selector) = 0;

  // Returns when every device has its outcome. The observer may be empty.
  virtual std::vector<ProbeOutcome> probe(const ProbeOrder& order, const ProbeObserver& observer) = 0;

  // Returns once every device has a profile or will not get one unasked. Throws not_ready after the timeout.
  virtual Status wait(std::optional<Seconds> timeout) = 0;

  // Returns the devices that got a profile. Different hardware is bad_input, and then nothing is stored. With
  // force or a device, profiles for which no device is left are passed over.
  virtual std::vector<Device> import_profiles(std::span<const Profile> profiles,
                                              const ImportOrder& order) = 0;
};

}  // namespace copyplan
