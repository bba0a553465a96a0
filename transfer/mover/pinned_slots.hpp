#pragma once

#include <mutex>

#include "base/error.hpp"
#include "transfer/mover/outcome.hpp"
#include "transfer/staging/engine.hpp"

namespace copyplan {

// The pinned buffers of the strategies that have one of their own. Each serves one copy at a time, and is
// pinned once it would have paid for itself.
class PinnedSlots {
 public:
  struct Lease {
    std::unique_lock<std::mutex> lock;
    std::span<std::byte> memory;
    Fallback refusal = Fallback::none;
  };

  // It never waits. `saving` is what this copy would gain, and `price` what pinning costs.
  Lease acquire(Backend& backend, Strategy strategy, Seconds saving, Seconds price) {
    Slot& slot = slots_[find_entry(strategy) - catalogue().data()];
    std::unique_lock lock{slot.mutex, std::try_to_lock};
    if (!lock) return {.refusal = Fallback::ring_busy};
    if (!slot.memory) {
      if ((slot.forgone += saving) < price) return {.refusal = Fallback::not_yet_repaid};
      slot.forgone = {};
      try {
        slot.memory = allocate_for_staging(backend, traits(strategy).slot_bytes, 1);
      } catch (const Exception&) {
        return {.refusal = Fallback::pinning_failed};
      }
    }
    return {std::move(lock), {slot.memory->data(), slot.memory->size()}};
  }

 private:
  struct Slot {
    std::mutex mutex;
    Seconds forgone{};
    std::unique_ptr<HostBuffer> memory;
  };
  std::array<Slot, catalogue_rows.size()> slots_;
};

}  // namespace copyplan
