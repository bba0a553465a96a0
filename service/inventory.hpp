#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "config/settings.hpp"
#include "probes/jobs.hpp"
#include "service/overview.hpp"
#include "store/archive.hpp"

namespace copyplan {

// This host's devices and the profile that each is served with. Every change is stored at once, if the disk
// allows. It runs no worker, and one thread at a time may use it.
class Inventory {
 public:
  // A daemon has settings. A command has none, and follows the policies that a daemon left in the database.
  Inventory(const std::string& database, std::optional<Settings> settings);

  Archive& archive() { return archive_; }

  // A device without a profile is `unprobed`, and the others are `ready`.
  Overview overview();

  Policy policy_of(const Device& device) const;
  void configure(const Settings& settings);
  void adopt(const Discovery& discovery, std::string stamp);

  // Returns why it was not taken, or nothing.
  std::string accept(const Device& device, Profile profile, const Policy& probed_under);

  // Unless the evidence is empty, or the profile is no longer the one from `measured_at`.
  void mark_drifted(const Device& device, Timestamp measured_at, const std::string& evidence);

  // Adds each to the profile that its device is served with.
  void add_shared_links(const std::map<std::string, SharedLink>& by_device);

  std::vector<Device> import_profiles(std::span<const Profile> profiles, const ImportOrder& order);
  std::shared_ptr<const ServedProfile> absent_profile(std::string_view id);  // As in Service.
  std::vector<HistoryEntry> history(std::string_view selector);

  void flush();

 private:
  Snapshot snapshot_of(const StoredDevice& device, const StoredProfile& record);

  std::optional<Settings> settings_;
  Archive archive_;
  Timestamp started_at_;
  std::map<std::string, Snapshot> snapshots_;  // So that a profile which has not changed stays one object.
};

}  // namespace copyplan
