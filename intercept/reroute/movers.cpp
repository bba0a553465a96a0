#include "intercept/reroute/movers.hpp"

#include "base/error.hpp"
#include "transfer/cuda/api.hpp"
#include "transfer/opencl/api.hpp"

namespace copyplan::intercept {
namespace {

using namespace std::chrono_literals;

// A mover keeps its OpenCL context alive. A program may release that and copy on through a queue, so their
// number is limited, and one that has long been unused makes way.
constexpr std::ptrdiff_t most_for_an_opencl_device = 4;
// Far longer than making one takes, so that contexts which take turns do not push each other out.
constexpr auto unused_after = 5s;

}  // namespace

Movers::Key Movers::key_of(const Copy& copy) {
  if (copy.api == Api::cuda) {
    const auto [context, ordinal] = cuda::current_context_id();
    return {copy.api, context, static_cast<Word>(ordinal), false};
  }
  // Another loader may be missing, or may not know the program's driver.
  static std::once_flag chosen;
  std::call_once(chosen, [] { opencl::use_loader(settings().opencl_loader()); });
  return {copy.api, reinterpret_cast<Word>(opencl::context_of(copy.stream)),
          reinterpret_cast<Word>(opencl::device_of(copy.stream)), copy.shape == Shape::image};
}

void Movers::make_mover(Entry& entry) {
  const auto [api, context, device, images] = entry.key;
  entry.next_try = SteadyClock::time_point::max();
  entry.reason = Reason::our_failure;
  const auto adopt = images ? opencl::adopt_for_images : opencl::adopt;
  entry.mover = GuestMover::open(
      api == Api::cuda ? cuda::open(static_cast<int>(device))
                       : adopt(reinterpret_cast<void*>(context), reinterpret_cast<void*>(device)));
  if (entry.mover) return;
  entry.reason = Reason::awaiting_daemon;
  entry.next_try = SteadyClock::now() + 5s;
}

void Movers::retire(FunctionRef<bool(Entry&)> is_unwanted) {
  std::list<std::shared_ptr<Entry>>
      going;  // It outlives the lock, since destroying a mover calls the driver.
  const std::lock_guard lock{mutex_};
  for (auto next = entries_.begin(); next != entries_.end();) {
    if (const auto entry = next++; is_unwanted(**entry)) going.splice(going.end(), entries_, entry);
  }
}

std::shared_ptr<Movers::Entry> Movers::entry_for(const Key& key) {
  const auto now = SteadyClock::now();
  const auto find = [&] {
    const auto found = std::ranges::find(entries_, key, &Entry::key);
    if (found != entries_.end()) (*found)->used = now;
    return found == entries_.end() ? nullptr : *found;
  };
  if (const std::lock_guard lock{mutex_}; auto known = find()) return known;
  // No CUDA mover is freed while its context lives, since that would wait for every stream.
  retire([&](Entry& entry) {
    if (entry.key.api == Api::opencl)
      return entry.key.device == key.device && now - entry.used > unused_after;
    const std::unique_lock made{entry.making, std::try_to_lock};
    return made && entry.mover && !entry.mover->context_lives();
  });
  const std::lock_guard lock{mutex_};
  if (auto known = find()) return known;
  const auto on_device = [&](const auto& entry) { return entry->key.device == key.device; };
  if (key.api == Api::opencl && std::ranges::count_if(entries_, on_device) >= most_for_an_opencl_device)
    return nullptr;
  return entries_.emplace_back(new Entry{key, now});
}

std::shared_ptr<GuestMover> Movers::for_copy(const Copy& copy, Reason& reason) {
  const auto entry = entry_for(key_of(copy));
  reason = Reason::limits;
  if (!entry) return nullptr;
  // The thread that makes it may need the loader's lock, and this one may be in a constructor that holds
  // that.
  const std::unique_lock lock{entry->making, 2s};
  if (!lock) throw Exception{Failure::failed, "another thread took over 2 s to set up staging"};
  if (!entry->mover && SteadyClock::now() >= entry->next_try) make_mover(*entry);
  reason = entry->reason;
  return entry->mover;
}

void Movers::release(void* opencl_context) {
  retire([&](const Entry& entry) {
    return entry.key.api == Api::opencl && entry.key.context == reinterpret_cast<Word>(opencl_context);
  });
}

}  // namespace copyplan::intercept
