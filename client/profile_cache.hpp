#pragma once

#include <atomic>
#include <deque>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <thread>
#include <vector>

#include "client/auto_probe.hpp"
#include "client/source.hpp"
#include "copyplan.h"
#include "planner/advisor.hpp"

namespace copyplan::client {

// Receives a device's profile, and then each newer one. It is called with the state mutex held.
class ProfileListener {
 public:
  virtual void follow(const std::shared_ptr<const ServedProfile>& served) = 0;

 protected:
  ~ProfileListener() = default;
};

// Holds the latest profile of each device that was asked about, and keeps it current.
class ProfileCache {
 public:
  // With no period it looks for newer profiles only when told to.
  ProfileCache(std::unique_ptr<Source> source, std::optional<Seconds> period);
  ProfileCache(const ProfileCache&) = delete;
  ProfileCache& operator=(const ProfileCache&) = delete;
  ~ProfileCache();

  // Waits for the source only while the device has no profile here.
  std::shared_ptr<const ServedProfile> profile(const DeviceKey& key);

  // For a question. After allow_probing, it first probes if the profile is missing, stale or too short.
  std::shared_ptr<const ServedProfile> profile_for_question(const DeviceKey& key, bool core_suffices);
  void allow_probing(std::string command, std::vector<std::string> environment);
  AutoProbe* auto_probe();  // Null until then.

  // From profile_for_question. Preparing one takes far longer than a plan, so the last few are kept.
  Advisor advisor(const DeviceKey& key, PlanRequest request);

  // Tries every device, and then throws the first failure.
  void refresh();

  // The listener is called at once if there is a profile. A device without one is watched for its first.
  void subscribe(const DeviceKey& key, ProfileListener& listener);
  void unsubscribe(const DeviceKey& key, ProfileListener& listener);

  std::optional<Policy> limits(const Device& device) const { return source_->limits(device); }

  // Why the last look for this device's profile failed, or empty.
  std::string problem(const DeviceKey& key);

  // Threads do not survive a fork, so each process starts its own watcher, at its first call.
  void keep_watching() {
    if (watched_in_.load(std::memory_order_relaxed) != this_process()) [[unlikely]]
      start_watching();
  }

 private:
  struct Subscription {
    ProfileVersion version;
    std::string problem;
    std::vector<ProfileListener*> listeners;
  };
  struct CachedAdvisor {
    std::shared_ptr<const ServedProfile> served;
    PlanRequest request;
    Advisor advisor;
  };

  ProfileVersion known(const DeviceKey& key);
  std::shared_ptr<const ServedProfile> update(const DeviceKey& key);
  bool publish(const DeviceKey& key, const ProfileVersion& before, const ProfileVersion& now);
  void watch(const std::stop_token& stop, Seconds period);
  void start_watching();
  void disown_parents_watcher();

  std::unique_ptr<Source> source_;
  std::optional<Seconds> period_;
  std::map<DeviceKey, Subscription> subscriptions_;
  std::deque<CachedAdvisor> advisors_;  // Newest first.
  std::atomic<std::uint32_t> watched_in_{0};
  std::atomic<bool> lacks_watcher_{false};  // No thread could be started. Each plan tries again.
  std::unique_ptr<AutoProbe> auto_probe_;   // Set at most once.
  std::unique_ptr<std::jthread> watcher_;
};

// The process's shared client, for a null handle.
std::shared_ptr<ProfileCache> client_of(copyplan_client* handle);

}  // namespace copyplan::client
