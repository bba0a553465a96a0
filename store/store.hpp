#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "store/sqlite.hpp"

namespace copyplan {

struct StoreChanges {
  const StoredHost* host = nullptr;
  std::vector<StoredProfile> added;
  std::vector<StoredProfile> drifted;  // Newest profiles whose `drift` or shared link has changed.
  int history = 16;                    // Profiles to keep of a device that gets another.
  int absent_devices = 256;            // To keep, with their profiles: each MIG layout brings new device ids.
};

// Devices and their profiles in an SQLite file. Every failure is a StoreError.
class Store {
 public:
  enum class Access { read, write };

  // With write access, it creates the file, and brings an older one up to date.
  Store(const std::string& path, Access access, Seconds lock_timeout = Seconds{5});

  StoredHost host();

  // As it was last seen, present or not.
  std::optional<StoredDevice> device(std::string_view device_id);

  // The ids of all devices that were ever seen.
  std::vector<std::string> device_ids();

  // Whole, as its checksum proves. Devices without a UUID have the same id on similar hosts, so one that is
  // valid for the `preferred` fingerprint comes before any newer.
  std::optional<StoredProfile> newest_profile(std::string_view device_id,
                                              const Fingerprint* preferred = nullptr);

  // Newest first, without curves.
  std::vector<StoredProfile> history(std::string_view device_id);

  // In one transaction. A profile's device must have been in a host record.
  void write(const StoreChanges& changes);

  // Reads every page.
  void check();

  bool moved() const { return database_.moved(); }

 private:
  void write_host(const StoredHost& host, int absent_devices);
  void add_profile(const StoredProfile& record, int history);
  void rewrite_details(const StoredProfile& record);

  sql::Database database_;
  bool blank_ = false;  // A reader may find a file that has no tables yet.
};

// Renames the file, with its journal, to a name that is not taken, and returns that.
std::string set_database_aside(const std::string& path);

}  // namespace copyplan
