#include "intercept/opencl/queue_turn.hpp"

#include <array>
#include <ctime>

#include "intercept/preload/gate.hpp"

namespace copyplan::intercept::opencl {
namespace {

// Two queues that get the same state take turns needlessly, which costs only speed. The count is a prime, as
// their addresses are evenly spaced.
constinit std::array<std::atomic<std::uint64_t>, 1021> queue_states{};

// The wait ends after about 2 s, because the caller may be an event's callback, on a thread that the driver
// needs for the staged copy.
constexpr timespec nap{0, 200'000};
constexpr int most_naps = 8000;

}  // namespace

QueueTurn::QueueTurn(cl_command_queue queue) {
  if (Visit{}.nested()) return;
  state_ = &queue_states[reinterpret_cast<std::uintptr_t>(queue) % queue_states.size()];
  entered_ = *state_ += one_arrival + one_inside;
  for (int naps = 0; (*state_ & claim_bit) != 0 && naps < most_naps; ++naps) {
    const KeptErrno kept;
    nanosleep(&nap, nullptr);
  }
}

}  // namespace copyplan::intercept::opencl
