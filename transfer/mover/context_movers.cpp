#include "transfer/mover/context_movers.hpp"

#include <algorithm>

namespace copyplan {

ContextMovers::ContextMovers(std::shared_ptr<Backend> home, DeviceMover::Observer observer,
                             MoverOptions options)
    : home_{std::move(home)},
      observer_{std::move(observer)},
      options_{std::move(options)},
      entries_{make_entry(home_)} {}

ContextMovers::Entry ContextMovers::make_entry(const std::shared_ptr<Backend>& backend) const {
  return {backend->context_id(), backend, std::make_shared<DeviceMover>(backend, observer_, options_)};
}

std::shared_ptr<DeviceMover> ContextMovers::for_call(void* stream, const void* device_memory) {
  const ContextView context = home_->context_for({stream}, device_memory);
  if (context.id) {
    const std::lock_guard lock{mutex_};
    if (auto known = find(*context.id)) return known;
  }
  return add(make_entry(context.id == home_->context_id() ? home_ : home_->open_in(context)));
}

std::shared_ptr<DeviceMover> ContextMovers::latest() const {
  const std::lock_guard lock{mutex_};
  return entries_.front().mover;
}

void ContextMovers::follow(const std::shared_ptr<const ServedProfile>& served) {
  std::unique_lock lock{mutex_};
  served_ = served;
  const std::vector<Entry> entries = entries_;
  lock.unlock();
  for (const Entry& entry : entries) entry.mover->follow(served);
}

std::shared_ptr<DeviceMover> ContextMovers::find(ContextId context) {
  const auto found = std::ranges::find(entries_, context, &Entry::context);
  if (found == entries_.end()) return nullptr;
  std::rotate(entries_.begin(), found, found + 1);
  return entries_.front().mover;
}

std::shared_ptr<DeviceMover> ContextMovers::add(const Entry& entry) {
  std::vector<Entry> kept{entry};  // It ends up with the old list, which is then freed without the lock.
  std::unique_lock lock{mutex_};
  for (std::shared_ptr<const ServedProfile> followed; followed != served_;) {
    followed = served_;
    lock.unlock();
    entry.mover->follow(followed);
    lock.lock();
  }
  if (auto known = find(entry.context)) return known;  // Another thread was quicker.
  for (const Entry& other : entries_) {
    if (kept.size() < most && other.backend->context_lives()) kept.push_back(other);
  }
  entries_.swap(kept);
  return entry.mover;
}

}  // namespace copyplan
