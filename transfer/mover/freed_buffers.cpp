#include "transfer/mover/freed_buffers.hpp"

#include <algorithm>
#include <utility>

#include "base/error.hpp"
#include "transfer/staging/process_budget.hpp"

namespace copyplan {

class FreedBuffers::Loan final : public HostBuffer {
 public:
  Loan(std::weak_ptr<Store> store, std::unique_ptr<HostBuffer> buffer)
      : HostBuffer{buffer->allocation(), buffer->size()},
        store_{std::move(store)},
        buffer_{std::move(buffer)} {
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

FreedBuffers::FreedBuffers(const Device& device) {
  // Counted apart from the rings, which must not find their share taken.
  store_->account.id = device.id + " kept";
}

void FreedBuffers::limit(std::optional<Bytes> pin_budget) {
  const std::lock_guard lock{store_->mutex};
  store_->cap = std::min(most_kept, pin_budget.value_or(max_bytes) / 2);
}

std::unique_ptr<HostBuffer> FreedBuffers::take(const std::function<std::unique_ptr<HostBuffer>()>& allocate) {
  std::unique_ptr<HostBuffer> buffer;
  try {
    buffer = allocate();
  } catch (const Exception&) {
    if (store_->take_all().empty()) throw;
    buffer = allocate();
  }
  return std::make_unique<Loan>(store_, std::move(buffer));
}

// Leaves the buffer with the caller if there is no room for it.
void FreedBuffers::Store::keep(std::unique_ptr<HostBuffer>& buffer) {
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

std::list<FreedBuffers::Kept> FreedBuffers::Store::take_all() {
  const std::lock_guard lock{mutex};
  return std::exchange(kept, {});
}

}  // namespace copyplan
