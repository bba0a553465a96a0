#pragma once

#include <functional>
#include <memory>
#include <span>

#include "intercept/settings.hpp"
#include "transfer/mover/mover.hpp"

namespace copyplan::intercept {

// A mover that stands in for a program's calls: under the admin's limits and the environment's, with the
// device's profile if there is one, and counting what becomes of each call.
class GuestMover {
 public:
  // Throws. It asks for the profile once, since new limits would mean freeing pinned memory in some later
  // call of the program's, and that waits for every stream.
  explicit GuestMover(std::shared_ptr<Backend> backend);

  // Either the bytes have arrived and the stream has drained, or `own_call` was made, once; the result says
  // whether it was the former.
  bool move(Direction direction, const Payload& payload, Bytes bytes, void* stream,
            const std::function<void()>& own_call) noexcept;

  // The same for one call that names several blocks.
  bool move_each(Direction direction, std::span<const CopyBlock> blocks, Bytes bytes, void* stream,
                 const std::function<void()>& own_call) noexcept;

  // Why no copy of this size can gain, if none can.
  std::optional<Reason> objection_to(Direction direction, Bytes bytes) const;

 private:
  Reason reason_for(Fallback fallback, Direction direction, Bytes bytes) const;

  DeviceMover mover_;
};

// For the length of a call into this library: keeps errno, and puts off the thread's cancellation, which
// would unwind through helpers that are still at work.
class GuestScope {
 public:
  GuestScope();
  GuestScope(const GuestScope&) = delete;
  GuestScope& operator=(const GuestScope&) = delete;
  ~GuestScope();

 private:
  int errno_;
  int cancel_state_ = 0;
};

}  // namespace copyplan::intercept
