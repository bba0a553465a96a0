#include "intercept/opencl/movers.hpp"

#include <algorithm>

#include "transfer/opencl/api.hpp"

namespace copyplan::intercept::opencl {
namespace {

constexpr std::ptrdiff_t most_for_a_device = 4;
// Far longer than making one takes, so that contexts which take turns do not push each other out.
constexpr std::chrono::seconds unused_after{5};

}  // namespace

ContextMover::ContextMover(const MoverKey& key)
    : key_{key},
      mover_{key.images ? copyplan::opencl::adopt_for_images(key.context, key.device)
                        : copyplan::opencl::adopt(key.context, key.device)} {}

cl_command_queue ContextMover::own_queue() {
  std::call_once(queue_made_, [this] {
    queue_ = copyplan::opencl::create("create a command queue", copyplan::opencl::cl().clCreateCommandQueue,
                                      key_.context, key_.device, cl_command_queue_properties{});
  });
  return queue_.get();
}

void Movers::retire(auto unwanted) {
  std::list<Entry> going;  // It outlives the lock, since destroying a mover calls the driver.
  const std::lock_guard lock{mutex_};
  for (auto next = entries_.begin(); next != entries_.end();) {
    if (const auto entry = next++; unwanted(*entry)) going.splice(going.end(), entries_, entry);
  }
}

std::shared_ptr<ContextMover> Movers::find_or_make(const MoverKey& key) {
  const auto now = Clock::now();
  std::unique_lock lock{mutex_};
  if (const auto known = std::ranges::find(entries_, key, &Entry::key); known != entries_.end()) {
    known->used = now;
    return known->mover;
  }
  lock.unlock();
  retire(
      [&](const Entry& entry) { return entry.key.device == key.device && now - entry.used > unused_after; });

  lock.lock();
  const auto on_device = [&](const Entry& entry) { return entry.key.device == key.device; };
  if (std::ranges::count_if(entries_, on_device) >= most_for_a_device) return nullptr;
  if (const auto known = std::ranges::find(entries_, key, &Entry::key); known != entries_.end())
    return known->mover;
  entries_.push_back({key, now, nullptr});
  lock.unlock();
  auto mover = std::make_shared<ContextMover>(key);
  lock.lock();
  const auto entry = std::ranges::find(entries_, key, &Entry::key);
  if (entry == entries_.end() || entry->mover) return nullptr;
  return entry->mover = mover;
}

void Movers::release(cl_context context) {
  retire([&](const Entry& entry) { return entry.key.context == context; });
}

}  // namespace copyplan::intercept::opencl
