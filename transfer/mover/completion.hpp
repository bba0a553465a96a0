#pragma once

#include "transfer/mover/engine_pool.hpp"
#include "transfer/staging/deferred_copy.hpp"
#include "transfer/strategies/strategies.hpp"

namespace copyplan {

// What a mover's completions need, since they may outlive it.
struct MoverState {
  MoverState(std::shared_ptr<Backend> opened, HugePages huge_pages)
      : backend{std::move(opened)}, engines{*backend, huge_pages} {}

  std::shared_ptr<Backend> backend;
  EnginePool engines;
};

// The end of a copy, which may be yet to come. Destroying it waits.
class Completion {
 public:
  explicit Completion(CopyOutcome outcome) : outcome_{outcome} {}
  // Puts the copy into the stream, with a fence behind it. It is staged if the lease has an engine.
  Completion(std::shared_ptr<MoverState> state, EnginePool::Lease lease, CopyOutcome outcome,
             Direction direction, const Payload& payload, Stream stream);

  CopyOutcome outcome() const { return outcome_; }
  bool done();
  void wait();

 private:
  struct Pending {
    std::shared_ptr<MoverState> state;
    EnginePool::Lease lease;
    std::unique_ptr<Fence> fence;
    std::optional<DeferredCopy> staged;
    bool ended = false;  // Remembered, since the fence dies with its context.
  };
  struct WaitAndDelete {
    void operator()(Pending* pending) const;
  };

  CopyOutcome outcome_;
  std::unique_ptr<Pending, WaitAndDelete> pending_;
};

}  // namespace copyplan
