#include "client/profile_cache.hpp"

#include <pthread.h>

#include <condition_variable>
#include <exception>
#include <system_error>

#include "client/boundary.hpp"
#include "transfer/host/signals.hpp"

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

std::shared_ptr<const ServedProfile> ProfileCache::profile_for_question(const DeviceKey& key,
                                                                        bool core_suffices) {
  AutoProbe* const prober = auto_probe();
  if (prober == nullptr) return profile(key);
  // A failure to refresh may be about another device, and `profile` reports this one's.
  const auto refresh_quietly = [this] { guarded([this] { refresh(); }); };
  if (prober->discover()) refresh_quietly();
  std::shared_ptr<const ServedProfile> served;
  try {
    served = profile(key);
  } catch (const Exception& error) {
    const bool missing = error.failure() == Failure::not_ready || error.failure() == Failure::no_such_device;
    if (!missing || !prober->probe_if_needed(key.selector, nullptr, core_suffices)) throw;
  }
  if (served && !prober->probe_if_needed(key.selector, served.get(), core_suffices)) return served;
  refresh_quietly();
  return profile(key);
}

void ProfileCache::allow_probing(std::string command, std::vector<std::string> environment) {
  const std::scoped_lock lock{state_mutex()};
  if (!auto_probe_)
    auto_probe_ = std::make_unique<AutoProbe>(*source_, std::move(command), std::move(environment));
}

AutoProbe* ProfileCache::auto_probe() {
  const std::scoped_lock lock{state_mutex()};
  return auto_probe_.get();
}

Advisor ProfileCache::advisor(const DeviceKey& key, PlanRequest request) {
  constexpr std::size_t kept = 16;
  request.bytes = 0;
  const auto served = profile_for_question(key, needs_only_core(request));
  {
    const std::scoped_lock lock{state_mutex()};
    for (const CachedAdvisor& cached : advisors_) {
      if (cached.served == served && cached.request == request) return cached.advisor;
    }
  }
  Advisor advisor{served, request};
  const std::scoped_lock lock{state_mutex()};
  advisors_.push_front({served, std::move(request), advisor});
  if (advisors_.size() > kept) advisors_.pop_back();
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

void ProfileCache::watch(const std::stop_token& stop, Seconds period) {
  pthread_setname_np(pthread_self(), "copyplan-watch");
  std::mutex mutex;
  std::condition_variable wake;
  const std::stop_callback on_stop{stop, [&] {
                                     const std::scoped_lock lock{mutex};
                                     wake.notify_one();
                                   }};
  const auto stopped_during_period = [&] {
    std::unique_lock lock{mutex};
    return wake.wait_for(lock, period, [&] { return stop.stop_requested(); });
  };
  // A failure leaves the last profiles in force, and its message in the subscription.
  while (!stopped_during_period()) guarded([this] { refresh(); });
}

void ProfileCache::start_watching() {
  const std::scoped_lock lock{state_mutex()};
  if (watched_in_ == this_process() && !lacks_watcher_) return;
  disown_parents_watcher();
  try {
    const SignalsBlocked blocked;  // So that the thread takes none of the program's signals.
    if (period_)
      watcher_ = std::make_unique<std::jthread>(
          [this, period = *period_](const std::stop_token& stop) { watch(stop, period); });
    lacks_watcher_ = false;
  } catch (const std::system_error&) {
    lacks_watcher_ = true;  // The answers only stop following newer profiles.
  }
  watched_in_ = this_process();
}

// Its thread is not in this process, so joining it would never return.
void ProfileCache::disown_parents_watcher() {
  if (watched_in_ != this_process()) [[maybe_unused]]
    const std::jthread* const leaked = watcher_.release();
}

}  // namespace copyplan::client
