#pragma once

#include <atomic>
#include <cstdint>

#include "intercept/opencl/declarations.hpp"

namespace copyplan::intercept::opencl {

// One thread's stay in a call that enqueues a command. A staged copy is many commands, and another thread's
// must not come between them, where it would see a buffer half written.
class QueueTurn {
 public:
  // Waits while another thread has the queue to itself.
  explicit QueueTurn(cl_command_queue queue);
  QueueTurn(const QueueTurn&) = delete;
  QueueTurn& operator=(const QueueTurn&) = delete;
  ~QueueTurn() {
    if (state_) *state_ -= one_inside + (claimed_ ? claim_bit : 0);
  }

  // Keeps other threads out for the rest of the turn. It fails if one has used the queue during this turn,
  // since our commands would then wait for its command, and that may wait for anything.
  bool claim() {
    std::uint64_t expected = entered_;
    claimed_ = state_ && (entered_ & (claim_bit | inside_bits)) == one_inside &&
               state_->compare_exchange_strong(expected, entered_ | claim_bit);
    return claimed_;
  }

 private:
  // A queue's state: whether it is claimed, how many calls are under way, and how many have ever come.
  static constexpr std::uint64_t claim_bit = 1;
  static constexpr std::uint64_t one_inside = 2;
  static constexpr std::uint64_t one_arrival = std::uint64_t{1} << 24;
  static constexpr std::uint64_t inside_bits = one_arrival - one_inside;

  std::atomic<std::uint64_t>* state_ = nullptr;  // Null inside another hook, whose turn covers this call.
  std::uint64_t entered_ = 0;
  bool claimed_ = false;
};

// The body of a hook that only takes its turn.
template <class Function>
struct InTurn;

template <class Result, class... Arguments>
struct InTurn<Result(cl_command_queue, Arguments...)> {
  static Result call(Result (*real)(cl_command_queue, Arguments...), cl_command_queue queue,
                     Arguments... arguments) {
    const QueueTurn turn{queue};
    return real(queue, arguments...);
  }
};

}  // namespace copyplan::intercept::opencl
