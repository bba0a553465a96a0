#pragma once

#include <algorithm>
#include <functional>
#include <list>
#include <memory>
#include <mutex>
#include <optional>
#include <utility>

#include "base/error.hpp"
#include "planner/model/device.hpp"
#include "transfer/backend.hpp"
#include "transfer/staging/process_budget.hpp"

namespace copyplan {

// Puts off releasing the pinned buffers that callers have freed. Giving one back to the driver waits for
// every kernel that is running, and holds up other threads' launches meanwhile. None is ever used again,
// since only that wait would show that the caller's own copies are done with it.
class FreedBuffers {
 public:
  // For a device, over all movers of the process.
  static constexpr Bytes most_kept = GiB;

  explicit FreedBuffers(const Device& device) {
    // Counted apart from the rings, which must not find their share taken.
    store_->account.id = device.id + " kept";
  }

  // The rings may take half of the budget, and this the other half.
  void limit(std::optional<Bytes> pin_budget) {
    const std::lock_guard lock{store_->mutex};
    store_->cap = std::min(most_kept, pin_budget.value_or(max_bytes) / 2);
  }

  // What `allocate` gives. If that fails, those kept are released and it is tried again. Once this object has
  // gone, freeing the result releases it.
  std::unique_ptr<HostBuffer> take(const std::function<std::unique_ptr<HostBuffer>()>& allocate) {
    std::unique_ptr<HostBuffer> buffer;
    try {
      buffer = allocate();
    } catch (const Exception&) {
      if (store_->take_all().empty()) throw;
      buffer = allocate();
    }
    return std::make_unique<Loan>(store_, std::move(buffer));
  }

 private:
  struct Kept {
    std::shared_ptr<void> reservation;
    std::unique_ptr<HostBuffer> buffer;
  };
  // The part that loans refer to. Buffers leave it to be released, which is never done under its lock.
  struct Store {
    Device account;
    std::mutex mutex;
    Bytes cap = most_kept;
    std::list<Kept> kept;  // The oldest first.

    // Leaves the buffer with the caller if there is no room for it.
    void keep(std::unique_ptr<HostBuffer>& buffer) {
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

    std::list<Kept> take_all() {
      const std::lock_guard lock{mutex};
      return std::exchange(kept, {});
    }
  };

  class Loan final : public HostBuffer {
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

  std::shared_ptr<Store> store_ = std::make_shared<Store>();
};

}  // namespace copyplan
