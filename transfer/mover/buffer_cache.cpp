#include "transfer/mover/buffer_cache.hpp"

#include <algorithm>
#include <utility>

#include "base/error.hpp"
#include "transfer/staging/process_budget.hpp"

namespace copyplan {

class BufferCache::Loan final : public HostBuffer {
 public:
  Loan(std::weak_ptr<Store> store, std::unique_ptr<HostBuffer> buffer, Bytes size)
      : HostBuffer{buffer->allocation(), size}, store_{std::move(store)}, buffer_{std::move(buffer)} {
    set_data(buffer_->data());
  }
  ~Loan() override {
    try {
      if (const auto store = store_.lock()) store->keep(buffer_);
    } catch (const std::bad_alloc&) {
      // It is released instead.
    }
  }

 private:
  std::weak_ptr<Store> store_;
  std::unique_ptr<HostBuffer> buffer_;
};

BufferCache::BufferCache(const Device& device) {
  // Counted apart from the rings, which must not find their share taken.
  store_->account.id = device.id + " kept";
}

void BufferCache::limit(std::optional<Bytes> pin_budget) {
  const std::lock_guard lock{store_->mutex};
  store_->cap = std::min(most_kept, pin_budget.value_or(max_bytes) / 2);
}

std::unique_ptr<HostBuffer> BufferCache::take(Bytes size,
                                              const std::function<std::unique_ptr<HostBuffer>()>& allocate) {
  auto buffer = store_->take_fitting(size);
  try {
    if (!buffer) buffer = allocate();
  } catch (const Exception&) {
    if (store_->take_all().empty()) throw;
    buffer = allocate();
  }
  return std::make_unique<Loan>(store_, std::move(buffer), size);
}

// Leaves the buffer with the caller if there is no room for it.
void BufferCache::Store::keep(std::unique_ptr<HostBuffer>& buffer) {
  std::list<Kept> displaced;
  const std::lock_guard lock{mutex};
  while (buffer->size() <= cap) {
    if (auto reservation = ProcessBudget::instance().reserve_pinned(account, buffer->size(), cap)) {
      Kept& place = kept.emplace_back();
      place = {std::move(reservation), std::move(buffer)};
      return;
    }
    if (kept.empty()) return;
    kept.front().reservation.reset();
    displaced.splice(displaced.end(), kept, kept.begin());
  }
}

// The smallest that is large enough, unless most of it would be wasted.
std::unique_ptr<HostBuffer> BufferCache::Store::take_fitting(Bytes size) {
  const std::lock_guard lock{mutex};
  const auto waste = [size](const Kept& one) {
    return one.buffer->size() >= size ? one.buffer->size() - size : max_bytes;
  };
  const auto best = std::ranges::min_element(kept, {}, waste);
  if (best == kept.end() || waste(*best) >= size) return nullptr;
  auto buffer = std::move(best->buffer);
  kept.erase(best);
  return buffer;
}

std::list<BufferCache::Kept> BufferCache::Store::take_all() {
  const std::lock_guard lock{mutex};
  return std::exchange(kept, {});
}

}  // namespace copyplan
