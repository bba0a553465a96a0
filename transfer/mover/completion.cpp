#include "transfer/mover/completion.hpp"

#include <exception>

namespace copyplan {

Completion::Completion(std::shared_ptr<MoverState> state, EnginePool::Lease lease, CopyOutcome outcome,
                       Direction direction, const Payload& payload, Stream stream)
    : outcome_{outcome} {
  Backend& backend = *state->backend;
  std::unique_ptr<Pending> pending{new Pending{std::move(state), std::move(lease), backend.make_fence()}};
  try {
    if (StagingEngine* const engine = pending->lease.engine()) {
      pending->staged.emplace(*engine, direction, std::get<CopyBlock>(payload), outcome.choice)
          .enqueue(stream);
      backend.call(stream, [&lease = pending->lease] { lease.end(); });
    } else {
      enqueue_strategy({backend, stream, direction, outcome.choice}, payload);
    }
    backend.mark(stream, *pending->fence);
  } catch (...) {
    backend.finish(stream, Wait::spin);  // What did get in points at `pending`, or at the caller's memory.
    throw;
  }
  pending_.reset(pending.release());
}

bool Completion::done() {
  if (!pending_ || pending_->ended) return true;
  const DeviceScope scope{*pending_->state->backend};
  pending_->ended = pending_->fence->reached();
  return pending_->ended;
}

void Completion::wait() {
  if (!pending_ || pending_->ended) return;
  const DeviceScope scope{*pending_->state->backend};
  pending_->fence->wait();
  pending_->ended = true;
}

void Completion::WaitAndDelete::operator()(Pending* pending) const {
  const std::unique_ptr<Pending> owned{pending};
  if (pending->ended) return;
  try {
    const DeviceScope scope{*pending->state->backend};
    pending->fence->wait();
  } catch (const std::exception&) {
    // A failed stream or a dead context runs no more steps, and only wait can report why.
  }
}

}  // namespace copyplan
