#include "store/archive.hpp"

#include <algorithm>
#include <filesystem>
#include <utility>

#include <fmt/core.h>

#include "base/retry.hpp"
#include "base/text.hpp"
#include "base/words.hpp"

namespace copyplan {
namespace {

using namespace std::chrono_literals;

constexpr std::size_t kept_notices = 8;

// In a home that a cluster shares, all but one host's devices are absent.
constexpr int absent_devices_of_a_user = 16384;

// So that two names for one database share its lock.
std::string resolved(const std::string& path) {
  if (path.empty()) throw Exception{Failure::bad_input, "the database's path is empty"};
  std::error_code failure;
  const auto whole = std::filesystem::weakly_canonical(std::filesystem::absolute(path, failure), failure);
  return failure ? path : whole.string();
}

bool lock_within(LockFile& lock, LockFile::Purpose purpose, std::chrono::milliseconds timeout) {
  return succeeds_within(timeout, 10ms, [&] { return lock.try_lock(purpose); });
}

// Throws if the file is not ours to touch, before so much as a lock file is put beside it.
void refuse_if_foreign(const std::string& path) {
  try {
    const Store look{path, Store::Access::read, Seconds{}};
  } catch (const StoreError& error) {
    if (error.fault() == StoreFault::refused) throw;
  }
}

StoreError taken_by_a_daemon(const std::string& path) {
  return {StoreFault::unavailable, printable(path) + " is in use by a running copypland"};
}

}  // namespace

Archive::Archive(const std::string& path, Role role) : path_{resolved(path)}, role_{role}, lock_{path_} {
  refuse_if_foreign(path_);
  std::error_code ignored;
  std::filesystem::create_directories(std::filesystem::path{path_}.parent_path(), ignored);
  // A daemon that was killed a moment ago may still be on its way out.
  if (role == Role::daemon && !lock_within(lock_, LockFile::Purpose::daemon, 300ms)) {
    throw taken_by_a_daemon(path_);
  }
  // The views that commands wrote lack the daemon's policies.
  if (role == Role::daemon) views_.remove_all();
  attempt([&](Store& store) {
    if (!host_unsaved_) host_ = store.host();
    load_profiles(store);
  });
}

const StoredProfile* Archive::newest(const std::string& device_id) const {
  const auto found = profiles_.find(device_id);
  return found == profiles_.end() ? nullptr : &found->second.record;
}

std::vector<StoredProfile> Archive::history(const std::string& device_id) {
  std::vector<StoredProfile> records;
  attempt([&](Store& store) { records = store.history(device_id); });
  const auto cached = profiles_.find(device_id);
  if (cached != profiles_.end() && (records.empty() || cached->second.unsaved == Unsaved::all)) {
    records.insert(records.begin(), cached->second.record);
  }
  return records;
}

std::optional<std::pair<StoredDevice, StoredProfile>> Archive::absent(std::string_view selector) {
  std::string word = normalise_word(selector);
  if (word.starts_with("gpu_") || word.starts_with("mig_")) word.erase(0, 4);
  const auto is_named = [&](const std::string& id) {
    return word == normalise_word(id) || word == normalise_word(id.substr(id.find('-') + 1));
  };
  if (std::ranges::any_of(host_.devices, [&](const StoredDevice& each) { return is_named(each.device.id); }))
    return std::nullopt;
  std::optional<std::pair<StoredDevice, StoredProfile>> found;
  attempt([&](Store& store) {
    for (const std::string& id : store.device_ids()) {
      if (found || !is_named(id)) continue;
      auto device = store.device(id);
      auto record = store.newest_profile(id);
      if (device && record) found.emplace(std::move(*device), std::move(*record));
    }
  });
  return found;
}

bool Archive::recall_host(const std::string& stamp) {
  const auto usable = [&](const StoredHost& host) { return host.stamp == stamp && !host.devices.empty(); };
  if (usable(host_)) {
    attempt([&](Store& /*store*/) {
      if (views_.in_use()) write_view();
    });
    return true;
  }
  auto view = views_.find(HostIdentity::current());
  if (!view || !usable(view->host)) return false;
  set_host(std::move(view->host));
  return true;
}

void Archive::set_host(StoredHost host) {
  if (host == host_) return;
  host_ = std::move(host);
  host_unsaved_ = true;
  reload_profiles();  // Of devices that have come back.
}

void Archive::add(StoredProfile record) {
  CachedProfile& cached = profiles_[record.device_id];
  cached = {std::move(record), Unsaved::all};
}

void Archive::set_drift(const std::string& device_id, const std::string& drift) {
  const auto found = profiles_.find(device_id);
  if (found == profiles_.end()) return;
  found->second.record.drift = drift;
  found->second.unsaved = std::max(found->second.unsaved, Unsaved::drift);
}

void Archive::set_shared_link(const std::string& device_id, const SharedLink& link) {
  const auto found = profiles_.find(device_id);
  if (found == profiles_.end()) return;
  auto profile = std::make_shared<Profile>(*found->second.record.profile);
  profile->readings.shared = link;
  found->second.record.profile = std::move(profile);
  found->second.unsaved = std::max(found->second.unsaved, Unsaved::drift);
}

void Archive::flush(int history) {
  history_ = history;
  const bool written = attempt([&](Store& store) {
    if (!problem_.empty()) load_profiles(store);
    write_view();  // First, or a reader might take this host's devices for its own.
    write_unsaved(store);
  });
  if (written) problem_.clear();
}

void Archive::reload_profiles() {
  attempt([&](Store& store) { load_profiles(store); });
}

void Archive::check() {
  attempt([](Store& store) { store.check(); });
}

bool Archive::belongs_to_a_daemon() { return lock_.held_by_another(LockFile::Purpose::daemon); }

// Runs the action, and once more on a new file if this one proves corrupt. A failure becomes the problem.
bool Archive::attempt(const std::function<void(Store&)>& action) {
  try {
    try {
      action(store());
    } catch (const StoreError& error) {
      if (error.fault() != StoreFault::corrupt) throw;
      rebuild(error);
      action(store());
    }
    return true;
  } catch (const StoreError& error) {
    problem_ = error.what();
    store_.reset();  // A file that was opened on a read-only disk would stay read-only.
    return false;
  }
}

void Archive::add_notice(std::string notice) {
  if (notices_.size() == kept_notices) notices_.erase(notices_.begin());
  notices_.push_back(std::move(notice));
}

void Archive::reopen_lost_files() {
  const bool database = store_ && store_->moved();
  if (database) start_over();
  if (lock_.removed()) lock_.release();
  store_.reset();
  // A command gives no notice, since another command may just have rebuilt a damaged file.
  if (role_ != Role::daemon) return;
  add_notice(fmt::format("{}{} was deleted or replaced by {}, and is made again{}", printable(path_),
                         database ? "" : ".lock", format_timestamp(timestamp_now()),
                         database ? " from the profiles in memory" : ""));
}

Store& Archive::store() {
  if (lost_a_file()) reopen_lost_files();
  if (!store_) {
    std::error_code ignored;
    std::filesystem::create_directories(std::filesystem::path{path_}.parent_path(), ignored);
    if (role_ == Role::daemon && !lock_.try_lock(LockFile::Purpose::daemon)) throw taken_by_a_daemon(path_);
    // A daemon must be able to stop at short notice, and can try again later.
    store_.emplace(path_, belongs_to_a_daemon() ? Store::Access::read : Store::Access::write,
                   role_ == Role::daemon ? 1s : 20s);
  }
  return *store_;
}

void Archive::rebuild(const StoreError& damage) {
  if (belongs_to_a_daemon()) throw StoreError{StoreFault::unavailable, damage.what()};
  LockFile turn{path_};
  if (!lock_within(turn, LockFile::Purpose::repair, 20s))
    throw StoreError{StoreFault::unavailable, damage.what()};
  // Another command may have met the same damage, and put a sound file in its place.
  bool replaced = store_ && store_->moved();
  if (!store_) {
    try {
      store();
      replaced = true;
    } catch (const StoreError& error) {
      if (error.fault() != StoreFault::corrupt) throw;
    }
  }
  store_.reset();
  if (!replaced) {
    const std::string aside = set_database_aside(path_);
    add_notice(fmt::format("{}; it was set aside as {}, and rebuilt", damage.what(), printable(aside)));
  }
  start_over();
  write_unsaved(store());
}

void Archive::start_over() {
  store_.reset();
  host_unsaved_ = !host_.devices.empty();
  std::erase_if(profiles_, [&](const auto& entry) {
    return std::ranges::none_of(
        host_.devices, [&](const StoredDevice& present) { return present.device.id == entry.first; });
  });
  for (auto& [id, cached] : profiles_) cached.unsaved = Unsaved::all;
}

// One device's damaged profile does not cost the others theirs.
void Archive::load_profiles(Store& store) {
  std::optional<StoreError> damage;
  for (const StoredDevice& present : host_.devices) {
    const auto cached = profiles_.find(present.device.id);
    if (cached != profiles_.end() && (cached->second.unsaved != Unsaved::nothing || role_ == Role::daemon))
      continue;
    try {
      const Fingerprint* preferred = role_ == Role::command ? &present.device.fingerprint : nullptr;
      if (auto record = store.newest_profile(present.device.id, preferred)) {
        profiles_[present.device.id] = {std::move(*record)};
      }
    } catch (const StoreError& error) {
      if (error.fault() != StoreFault::corrupt) throw;
      damage = error;
    }
  }
  if (damage) throw StoreError{*damage};
}

void Archive::write_view() {
  if (role_ == Role::daemon || belongs_to_a_daemon()) return;
  const HostIdentity identity = HostIdentity::current();
  views_.write(identity, {host_, identity.drivers()});
}

void Archive::write_unsaved(Store& store) {
  StoreChanges changes{.host = host_unsaved_ ? &host_ : nullptr, .history = history_};
  if (role_ == Role::command) changes.absent_devices = absent_devices_of_a_user;
  for (const StoredDevice& present : host_.devices) {
    const auto cached = profiles_.find(present.device.id);
    if (cached == profiles_.end() || cached->second.unsaved == Unsaved::nothing) continue;
    (cached->second.unsaved == Unsaved::all ? changes.added : changes.drifted)
        .push_back(cached->second.record);
    changes.host = &host_;
  }
  if (changes.host == nullptr) return;
  if (belongs_to_a_daemon()) throw taken_by_a_daemon(path_);
  store.write(changes);
  host_unsaved_ = false;
  for (const auto* written : {&changes.added, &changes.drifted}) {
    for (const StoredProfile& record : *written) profiles_[record.device_id].unsaved = Unsaved::nothing;
  }
}

}  // namespace copyplan
