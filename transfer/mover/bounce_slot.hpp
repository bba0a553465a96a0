#pragma once

#include <atomic>
#include <mutex>

#include "base/error.hpp"
#include "transfer/strategies/strategies.hpp"

namespace copyplan {

// The pinned slot that a mover's small downloads go through, one at a time.
class BounceSlot {
 public:
  // Pins it now, not once it would have paid for itself. A failure only leaves those downloads to the plain
  // call.
  void prepare(Backend& backend) {
    const std::lock_guard lock{mutex_};
    if (!memory_) pin(backend);
  }

  // False, with nothing done, if the slot is in use or not to be had.
  bool download(Backend& backend, Stream stream, const CopyBlock& block) {
    const std::unique_lock lock{mutex_, std::try_to_lock};
    if (!lock || (!memory_ && (++forgone_ < copies_to_repay || !pin(backend)))) return false;
    run_bounce(
        {backend, stream, Direction::d2h, {pageable_bounce}, nullptr, {memory_->data(), memory_->size()}},
        block);
    return true;
  }

 private:
  // Each saves about a microsecond, and pinning takes a few hundred.
  static constexpr int copies_to_repay = 500;

  bool pin(Backend& backend) {
    forgone_ = 0;
    try {
      memory_ = allocate_for_staging(backend, bounce_slot_bytes, 1);
      return true;
    } catch (const Exception&) {
      return false;
    }
  }

  std::mutex mutex_;
  int forgone_ = 0;
  std::unique_ptr<HostBuffer> memory_;
};

}  // namespace copyplan
