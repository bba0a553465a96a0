#pragma once

#include <mutex>

#include "base/error.hpp"
#include "transfer/mover/engine_pool.hpp"
#include "transfer/staging/deferred_copy.hpp"

namespace copyplan {

// What a Mover's tickets need, since they may outlive it.
struct MoverState {
  explicit MoverState(std::shared_ptr<Backend> opened) : backend{std::move(opened)}, engines{*backend} {}

  std::shared_ptr<Backend> backend;
  EnginePool engines;
};

// A copy in a stream, with a fence behind it.
class StreamCompletion final : public Completion {
 public:
  // Stages if the lease has an engine.
  StreamCompletion(std::shared_ptr<MoverState> state, EnginePool::Lease lease, CopyOutcome outcome,
                   Direction direction, const CopyBlock& block, Stream stream)
      : state_{std::move(state)},
        lease_{std::move(lease)},
        outcome_{outcome},
        fence_{state_->backend->make_fence()} {
    Backend& backend = *state_->backend;
    if (!lease_.engine()) {
      if (block.size > 0) backend.copy(stream, direction, block, nullptr);
      backend.mark(stream, *fence_);
      return;
    }
    try {
      staged_.emplace(*lease_.engine(), direction, block, outcome.choice).enqueue(stream);
      backend.call(stream, [this] { lease_.end(); });
      backend.mark(stream, *fence_);
    } catch (const Exception&) {
      backend.finish(stream, Wait::spin);  // The steps that did get in point at this object.
      throw;
    }
  }
  StreamCompletion(const StreamCompletion&) = delete;
  StreamCompletion& operator=(const StreamCompletion&) = delete;

  ~StreamCompletion() override {
    try {
      StreamCompletion::wait();
    } catch (const Exception&) {
      // A failed stream runs no more steps, and only wait can report why.
    }
  }

  CopyOutcome outcome() const override { return outcome_; }

  bool done() override {
    const DeviceScope scope{*state_->backend};
    return fence_->reached();
  }

  void wait() override {
    const DeviceScope scope{*state_->backend};
    fence_->wait();
  }

 private:
  std::shared_ptr<MoverState> state_;
  EnginePool::Lease lease_;
  CopyOutcome outcome_;
  std::unique_ptr<Fence> fence_;
  std::optional<DeferredCopy> staged_;
};

}  // namespace copyplan
