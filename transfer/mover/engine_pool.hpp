#pragma once

#include <condition_variable>
#include <mutex>
#include <string>
#include <thread>
#include <utility>

#include "planner/model/profile.hpp"
#include "transfer/mover/outcome.hpp"
#include "transfer/staging/engine.hpp"

namespace copyplan {

// A device's staging engines. There are at most two, so that an upload and a download can run at once; more
// would only share the link. Each is set up when it would have paid for itself.
class EnginePool {
  struct Slot;

 public:
  class Lease {
   public:
    Lease() = default;
    Lease(Lease&& other) noexcept : pool_{other.pool_}, slot_{std::exchange(other.slot_, nullptr)} {}
    Lease& operator=(Lease&&) = delete;
    ~Lease() { end(); }

    // Calls no driver, so a step in a stream may do it.
    void end();
    StagingEngine* engine() const { return slot_ ? slot_->engine.get() : nullptr; }

   private:
    friend class EnginePool;
    Lease(EnginePool& pool, Slot& slot) : pool_{&pool}, slot_{&slot} {}

    EnginePool* pool_ = nullptr;
    Slot* slot_ = nullptr;
  };

  // A stream's identity, and a direction. Copies in one lane run in turn, whichever way they are made.
  using Lane = std::pair<std::uint64_t, Direction>;

  // What a transfer stands to gain from an engine.
  struct Claim {
    Seconds saving{};
    Seconds warmup{};
    // The stream's identity, for a deferred copy. Those that one thread puts into one stream take turns, so
    // they share an engine.
    std::optional<std::uint64_t> deferred_in;
    std::optional<Lane> blocking_in;
    bool queues = false;  // It can share a ring with uploads that are still queued there.
  };

  struct Grant {
    Lease lease;
    Fallback refusal = Fallback::none;
  };

  EnginePool(Backend& backend, HugePages huge_pages) : backend_{backend}, huge_pages_{huge_pages} {}

  // Engines that were set up under other limits are given up: at once if idle, else when next needed.
  void limit(const Policy& policy);
  void prepare();
  Grant acquire(const Claim& claim);
  // An engine that nobody is using and that passes the test, if there is one. The test calls no driver.
  Lease acquire_if(bool (StagingEngine::*test)() const);

  void note_failure(const std::string& message);
  std::string last_failure() const;

 private:
  struct Limits {
    int threads = 0;
    Bytes ring_bytes = 0;
    Bytes all_rings = 0;  // Of this device, over all movers.
    bool operator==(const Limits&) const = default;
  };
  struct Slot {
    std::shared_ptr<void> reservation;
    std::unique_ptr<StagingEngine> engine;
    Limits limits;
    int users = 0;
    std::optional<std::uint64_t> deferred_in;
    std::optional<Lane> blocking_in;
    std::thread::id thread;
  };

  Grant acquire_any(const Claim& claim, bool may_wait);
  Slot* find_ready(const Claim& claim);
  Slot* find_vacant();
  void await_turn(std::unique_lock<std::mutex>& lock, Lane lane);
  void retire_outdated(std::unique_lock<std::mutex>& lock);
  Lease lease(Slot& slot, const Claim& claim);
  Grant set_up(std::unique_lock<std::mutex>& lock, Slot& slot, const Claim& claim);

  Backend& backend_;
  HugePages huge_pages_;
  mutable std::mutex mutex_;
  std::condition_variable freed_;
  std::array<Slot, 2> slots_;
  Limits limits_;
  Seconds forgone_{};  // The time lost for want of an engine since the last set-up.
  std::atomic<bool> set_up_failed_{false};
  std::string last_failure_;
};

}  // namespace copyplan
