#pragma once

#include <mutex>

#include "base/error.hpp"
#include "transfer/mover/engine_pool.hpp"
#include "transfer/staging/deferred_copy.hpp"

namespace copyplan {

// What a Mover's tickets need, since they may outlive it.
struct Dock {
  explicit Dock(std::shared_ptr<Backend> opened) : backend{std::move(opened)}, engines{*backend} {}

  std::shared_ptr<Backend> backend;
  EnginePool engines;
};

// A copy in a stream, with a fence behind it.
class StreamTicket final : public Ticket {
 public:
  // Stages if the lease has an engine.
  StreamTicket(std::shared_ptr<Dock> dock, EnginePool::Lease lease, Outcome outcome, Direction direction,
               const Block& block, Stream stream)
      : dock_{std::move(dock)},
        lease_{std::move(lease)},
        outcome_{outcome},
        fence_{dock_->backend->make_fence()} {
    Backend& backend = *dock_->backend;
    if (!lease_.engine()) {
      if (block.size > 0) backend.copy(stream, direction, block, nullptr);
      backend.mark(stream, *fence_);
      return;
    }
    try {
      staged_.emplace(*lease_.engine(), direction, block, outcome.choice).enqueue(stream);
      backend.call(stream, [this] { lease_.end(); });
      backend.mark(stream, *fence_);
    } catch (const Error&) {
      backend.finish(stream, Wait::spin);  // The steps that did get in point at this object.
      throw;
    }
  }
  StreamTicket(const StreamTicket&) = delete;
  StreamTicket& operator=(const StreamTicket&) = delete;

  ~StreamTicket() override {
    try {
      StreamTicket::wait();
    } catch (const Error&) {
      // A failed stream runs no more steps, and only wait can report why.
    }
  }

  Outcome outcome() const override { return outcome_; }

  bool done() override {
    const Entered entered{*dock_->backend};
    return fence_->reached();
  }

  void wait() override {
    const Entered entered{*dock_->backend};
    fence_->wait();
  }

 private:
  std::shared_ptr<Dock> dock_;
  EnginePool::Lease lease_;
  Outcome outcome_;
  std::unique_ptr<Fence> fence_;
  std::optional<DeferredCopy> staged_;
};

}  // namespace copyplan
