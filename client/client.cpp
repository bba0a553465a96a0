#include "client/client.hpp"

#include <exception>
#include <system_error>

#include "client/boundary.hpp"

namespace copyplan::client {

ProfileCache::ProfileCache(std::unique_ptr<Source> source, std::optional<Seconds> period)
    : source_{std::move(source)}, period_{period} {}

ProfileCache::~ProfileCache() { disown_parents_watcher(); }

std::shared_ptr<const ServedProfile> ProfileCache::profile(const DeviceKey& key) {
  auto served = known(key).served;
  if (!served) served = update(key);
  if (lacks_watcher_.load(std::memory_order_relaxed)) start_watching();
  keep_watching();
  return served;
}

Advisor ProfileCache::advisor(const DeviceKey& key, PlanRequest request) {
  constexpr std::size_t kept = 16;
  request.bytes = 0;
  const auto served = profile(key);
  {
    const std::scoped_lock lock{state_mutex()};
    for (const Prepared& prepared : prepared_) {
      if (prepared.served == served && prepared.request == request) return prepared.advisor;
    }
  }
  Advisor advisor{served, request};
  const std::scoped_lock lock{state_mutex()};
  prepared_.push_front({served, std::move(request), advisor});
  if (prepared_.size() > kept) prepared_.pop_back();
  return advisor;
}

void ProfileCache::refresh() {
  std::vector<DeviceKey> keys;
  {
    const std::scoped_lock lock{state_mutex()};
    for (const auto& entry : subscriptions_) keys.push_back(entry.first);
  }
  std::exception_ptr first_failure;
  for (const DeviceKey& key : keys) {
    try {
      update(key);
    } catch (const std::exception&) {
      if (!first_failure) first_failure = std::current_exception();
    }
  }
  if (first_failure) std::rethrow_exception(first_failure);
}

void ProfileCache::subscribe(const DeviceKey& key, ProfileListener& listener) {
  keep_watching();
  const std::scoped_lock lock{state_mutex()};
  Subscription& subscription = subscriptions_[key];
  if (subscription.version.served) listener.follow(subscription.version.served);
  subscription.listeners.push_back(&listener);
}

void ProfileCache::unsubscribe(const DeviceKey& key, ProfileListener& listener) {
  const std::scoped_lock lock{state_mutex()};
  const auto found = subscriptions_.find(key);
  Subscription& subscription = found->second;
  std::erase(subscription.listeners, &listener);
  if (subscription.listeners.empty() && !subscription.version.served) subscriptions_.erase(found);
}

std::string ProfileCache::problem(const DeviceKey& key) {
  const std::scoped_lock lock{state_mutex()};
  const auto found = subscriptions_.find(key);
  return found == subscriptions_.end() ? "" : found->second.problem;
}

ProfileVersion ProfileCache::known(const DeviceKey& key) {
  const std::scoped_lock lock{state_mutex()};
  const auto found = subscriptions_.find(key);
  return found == subscriptions_.end() ? ProfileVersion{} : found->second.version;
}

std::shared_ptr<const ServedProfile> ProfileCache::update(const DeviceKey& key) {
  try {
    for (;;) {
      const ProfileVersion before = known(key);
      ProfileVersion now = source_->fetch(key, before);
      // A restarted daemon numbers the same profile anew, and each change costs prepared questions memory.
      if (before.served && now.served != before.served && *now.served == *before.served)
        now.served = before.served;
      if (publish(key, before, now)) return now.served;
    }
  } catch (const std::exception& error) {
    const std::scoped_lock lock{state_mutex()};
    if (const auto found = subscriptions_.find(key); found != subscriptions_.end())
      found->second.problem = error.what();
    throw;
  }
}

// Fails if another thread published during the fetch, since there is no telling which profile is newer.
bool ProfileCache::publish(const DeviceKey& key, const ProfileVersion& before, const ProfileVersion& now) {
  const std::scoped_lock lock{state_mutex()};
  Subscription& subscription = subscriptions_[key];
  if (subscription.version.served != before.served) return false;
  if (now.served != before.served) {
    for (ProfileListener* listener : subscription.listeners) listener->follow(now.served);
  }
  subscription.version = now;
  subscription.problem.clear();
  return true;
}

void ProfileCache::start_watching() {
  const std::scoped_lock lock{state_mutex()};
  if (watched_in_ == this_process() && !lacks_watcher_) return;
  disown_parents_watcher();
  try {
    // A failure leaves the last profiles in force, and its message in the subscription.
    if (period_) watcher_ = std::make_unique<Watcher>(*period_, [this] { guarded([this] { refresh(); }); });
    lacks_watcher_ = false;
  } catch (const std::system_error&) {
    lacks_watcher_ = true;  // The answers only stop following newer profiles.
  }
  watched_in_ = this_process();
}

// Its thread is not in this process, so joining it would never return.
void ProfileCache::disown_parents_watcher() {
  if (watched_in_ != this_process()) [[maybe_unused]]
    const Watcher* const leaked = watcher_.release();
}

}  // namespace copyplan::client
