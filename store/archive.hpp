#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "store/host_views.hpp"
#include "store/lock_file.hpp"
#include "store/store.hpp"

namespace copyplan {

// The host record and its devices' newest profiles, held in memory and mirrored in a Store. It outlasts a
// failing disk: what cannot be written waits for the next flush, and a corrupt file is set aside and rebuilt
// from what is known to be whole.
class Archive {
 public:
  enum class Role {
    daemon,   // Has the database to itself.
    command,  // Shares it with other commands and hosts, and only reads it while a daemon has it.
  };

  // Throws for a file that is another program's or a newer version's, or if a second daemon wants it.
  Archive(const std::string& path, Role role);

  const std::string& path() const { return path_; }
  const StoredHost& host() const { return host_; }
  const StoredProfile* newest(const std::string& device_id) const;  // Null if there is none.
  std::vector<StoredProfile> history(const std::string& device_id);

  // A device that is not in the host record, and its newest profile. The selector is an id or a UUID.
  std::optional<std::pair<StoredDevice, StoredProfile>> absent(std::string_view selector);

  // Turns to the devices that a command found under this stamp. False if none did, or it found none.
  bool recall_host(const std::string& stamp);

  // These four take effect in memory, until flush.
  void set_host(StoredHost host);
  void add(StoredProfile record);
  void set_drift(const std::string& device_id, const std::string& drift);
  void set_shared_link(const std::string& device_id, const SharedLink& link);

  void flush(int history);

  // Picks up the profiles that another command has stored.
  void reload_profiles();

  // Whether the database or its lock was deleted or replaced. The next flush makes them again.
  bool lost_a_file() const { return lock_.removed() || (store_ && store_->moved()); }

  // Looks for damage in the parts of the file that are not otherwise read.
  void check();

  bool belongs_to_a_daemon();                              // Other than this one.
  const std::string& problem() const { return problem_; }  // Why the disk lags behind. Else empty.
  const std::vector<std::string>& notices() const { return notices_; }

 private:
  enum class Unsaved { nothing, drift, all };
  struct CachedProfile {
    StoredProfile record;
    Unsaved unsaved = Unsaved::nothing;
  };

  bool attempt(const std::function<void(Store&)>& action);
  Store& store();
  void rebuild(const StoreError& damage);
  void start_over();
  void reopen_lost_files();
  void add_notice(std::string notice);
  void load_profiles(Store& store);
  void write_unsaved(Store& store);
  void write_view();

  std::string path_;
  Role role_;
  LockFile lock_;
  HostViews views_{path_};
  std::optional<Store> store_;
  StoredHost host_;
  bool host_unsaved_ = false;
  std::map<std::string, CachedProfile> profiles_;
  int history_ = StoreChanges{}.history;
  std::string problem_;
  std::vector<std::string> notices_;
};

}  // namespace copyplan
