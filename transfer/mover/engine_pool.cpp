#include "transfer/mover/engine_pool.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "transfer/staging/process_budget.hpp"

namespace copyplan {

void EnginePool::Lease::end() {
  if (!slot_) return;
  const std::lock_guard lock{pool_->mutex_};
  --std::exchange(slot_, nullptr)->users;
  pool_->freed_.notify_all();
}

void EnginePool::limit(const Policy& policy) {
  const int threads = staging_threads_for(backend_.device(), policy.max_threads);
  const Bytes ring_bytes = ring_bytes_within(policy.pin_budget);
  std::unique_lock lock{mutex_};
  limits_ = {threads, ring_bytes, policy.pin_budget.value_or(max_bytes) / 2};
  retire_outdated(lock);
}

void EnginePool::retire_outdated(std::unique_lock<std::mutex>& lock) {
  for (Slot& slot : slots_) {
    if (slot.users > 0 || !slot.engine || slot.limits == limits_) continue;
    std::optional retired{std::exchange(slot, {})};
    lock.unlock();  // Destroying it calls the driver.
    retired.reset();
    lock.lock();
  }
}

EnginePool::Slot* EnginePool::find_ready(const Claim& claim) {
  Slot* idle = nullptr;
  for (Slot& slot : slots_) {
    if (slot.users > 0) {
      const bool same_thread = slot.thread == std::this_thread::get_id();
      if (claim.deferred_in && slot.deferred_in == claim.deferred_in && same_thread) return &slot;
    } else if (!idle && slot.engine && slot.limits == limits_) {
      idle = &slot;
    }
  }
  return idle;
}

EnginePool::Slot* EnginePool::find_vacant() {
  for (Slot& slot : slots_) {
    if (slot.users == 0) return &slot;
  }
  return nullptr;
}

EnginePool::Lease EnginePool::lease(Slot& slot, const Claim& claim) {
  ++slot.users;
  slot.deferred_in = claim.deferred_in;
  slot.blocking_in = claim.blocking_in;
  slot.thread = std::this_thread::get_id();
  return {*this, slot};
}

EnginePool::Grant EnginePool::set_up(std::unique_lock<std::mutex>& lock, Slot& slot, const Claim& claim) {
  Lease held = lease(slot, claim);
  const Limits limits = slot.limits = limits_;
  // After a failure too, so that trying again never costs more than going without has.
  forgone_ = {};
  lock.unlock();
  try {
    slot.engine.reset();
    slot.reservation.reset();
    auto reservation =
        ProcessBudget::instance().reserve_pinned(backend_.device(), limits.ring_bytes, limits.all_rings);
    if (!reservation) throw Exception{Failure::failed, no_room_for_a_ring};
    slot.engine = std::make_unique<StagingEngine>(backend_, limits.ring_bytes, limits.threads,
                                                  EngineOptions{huge_pages_, true});
    slot.reservation = std::move(reservation);
  } catch (const Exception& error) {
    note_failure(error.what());
    set_up_failed_ = true;
    return {{}, Fallback::pinning_failed};
  }
  set_up_failed_ = false;
  return {std::move(held)};
}

void EnginePool::prepare() {
  std::unique_lock lock{mutex_};
  if (limits_.ring_bytes == 0) throw Exception{Failure::failed, no_room_for_a_ring};
  Slot& first = slots_.front();
  if (first.users > 0 || (first.engine && first.limits == limits_)) return;
  if (set_up(lock, first, {}).refusal != Fallback::none) throw Exception{Failure::failed, last_failure()};
}

// A second ring would halve the threads of each copy, and the plain call would hold up the driver for both.
void EnginePool::await_turn(std::unique_lock<std::mutex>& lock, Lane lane) {
  constexpr std::chrono::milliseconds longest_turn{50};  // The other copy may be held by work in the stream.
  freed_.wait_for(lock, longest_turn, [&] {
    return std::ranges::none_of(slots_,
                                [&](const Slot& slot) { return slot.users > 0 && slot.blocking_in == lane; });
  });
}

EnginePool::Grant EnginePool::acquire(const Claim& claim) {
  const auto is_taken = [&](const Grant& grant) {
    // Long enough for a link to send all that a ring holds. Uploads that are left then are held up by a
    // kernel.
    constexpr Seconds longest_drain{1e-3};
    try {
      return !claim.queues && grant.lease.engine() &&
             grant.lease.engine()->has_queued_uploads(std::min(claim.saving, longest_drain));
    } catch (const Exception&) {
      return true;  // The plain call will say what is wrong with the device.
    }
  };
  Grant first = acquire_any(claim, true);
  if (!is_taken(first)) return first;
  if (claim.deferred_in) return {{}, Fallback::ring_busy};
  // While the first is held here, this can only be the other engine.
  Grant second = acquire_any({claim.saving, claim.warmup}, false);
  return is_taken(second) ? Grant{{}, Fallback::ring_busy} : std::move(second);
}

EnginePool::Grant EnginePool::acquire_any(const Claim& claim, bool may_wait) {
  std::unique_lock lock{mutex_};
  if (claim.blocking_in) await_turn(lock, *claim.blocking_in);
  retire_outdated(lock);
  if (limits_.ring_bytes == 0) {
    last_failure_ = no_room_for_a_ring;
    return {{}, Fallback::pinning_failed};
  }
  if (Slot* ready = find_ready(claim)) return {lease(*ready, claim)};

  // This is the ski-rental rule: setting up once the time lost equals its cost is at worst twice the optimum.
  forgone_ += claim.saving;
  if (Slot* vacant = find_vacant(); vacant && forgone_ >= claim.warmup) return set_up(lock, *vacant, claim);
  if (std::none_of(slots_.begin(), slots_.end(), [](const Slot& slot) { return slot.users > 0; })) {
    return {{}, set_up_failed_ ? Fallback::pinning_failed : Fallback::not_yet_repaid};
  }

  // Waiting longer than the saving would lose more than the plain call does.
  Slot* ready = nullptr;
  if (may_wait && !claim.deferred_in &&
      freed_.wait_for(lock, claim.saving, [&] { return (ready = find_ready(claim)); })) {
    return {lease(*ready, claim)};
  }
  return {{}, Fallback::ring_busy};
}

EnginePool::Lease EnginePool::acquire_if(bool (StagingEngine::*test)() const) {
  const std::lock_guard lock{mutex_};
  Slot* const ready = find_ready({});
  return ready && (*ready->engine.*test)() ? lease(*ready, {}) : Lease{};
}

void EnginePool::note_failure(const std::string& message) {
  const std::lock_guard lock{mutex_};
  last_failure_ = message;
}

std::string EnginePool::last_failure() const {
  const std::lock_guard lock{mutex_};
  return last_failure_;
}

}  // namespace copyplan
