#include "intercept/record/cuda/events.hpp"

#include <utility>

#include "intercept/cuda/driver.hpp"
#include "intercept/record/job.hpp"

namespace copyplan::intercept::cuda {

using record::Nanoseconds;

struct EventPair : record::TimingSlot {
  std::atomic<unsigned long long> context{};
  CUevent before = nullptr;
  CUevent after = nullptr;
};

namespace {

// On average one copy in this time gets events, which takes about 0.3% of it. A short program's all do.
constexpr Nanoseconds sampling_period = 3'000'000;
constexpr int burst = 64;

// A context's events go with it, and using them afterwards would crash. So a pair is only ever touched while
// its context is current, and its events are never destroyed.
constinit std::array<EventPair, 256> pairs;
constinit std::atomic<std::size_t> pairs_in_use{};  // Those beyond have never been.
constinit std::atomic<int> pairs_awaited{};
constinit std::atomic<Nanoseconds> paid_until{};
constexpr int most_for_a_context = 32;

bool is_affordable() {
  const Nanoseconds time = record::now();
  const Nanoseconds paid = std::max(paid_until.load(), time - burst * sampling_period);
  if (paid > time) return false;
  paid_until = paid + sampling_period;
  return true;
}

unsigned long long current_context() {
  unsigned long long id = 0;
  return ask.context_id(nullptr, &id) == CUDA_SUCCESS ? id + 1 : 0;
}

std::span<EventPair> used_pairs() { return {pairs.data(), std::min(pairs_in_use.load(), pairs.size())}; }

EventPair* take_pair(unsigned long long context) {
  int owned = 0;
  for (EventPair& pair : used_pairs()) {
    if (pair.context != context) continue;
    if (pair.take(EventPair::unused)) return &pair;
    ++owned;
  }
  if (owned >= most_for_a_context || pairs_in_use >= pairs.size()) return nullptr;
  const std::size_t index = pairs_in_use++;
  if (index >= pairs.size()) return nullptr;
  EventPair& pair = pairs[index];
  pair.state = EventPair::in_a_threads_hands;
  const CaptureMode relaxed;
  if (ask.create_event(&pair.before, CU_EVENT_DEFAULT) != CUDA_SUCCESS ||
      ask.create_event(&pair.after, CU_EVENT_DEFAULT) != CUDA_SUCCESS)
    return nullptr;
  pair.context = context;
  return &pair;
}

// False if it has not been reached.
bool read(EventPair& pair, std::uint64_t serial) {
  if (!pair.take(serial)) return false;
  float milliseconds = 0;
  const CUresult result = ask.elapsed_time(&milliseconds, pair.before, pair.after);
  if (result == CUDA_ERROR_NOT_READY) {
    pair.state = serial;
    return false;
  }
  if (result == CUDA_SUCCESS) {
    pair.timing.on_device = std::max<Nanoseconds>(static_cast<Nanoseconds>(milliseconds * 1e6), 1);
    pair.timing.revise();
  }
  --pairs_awaited;
  pair.state = EventPair::unused;
  return true;
}

}  // namespace

DeviceTimer::~DeviceTimer() {
  if (pair_) pair_->state = EventPair::unused;
}

bool DeviceTimer::reserve(bool needed) {
  if (!needed && !record::tables().hash && !is_affordable()) return false;
  read_device_times();
  const unsigned long long context = current_context();
  pair_ = context != 0 ? take_pair(context) : nullptr;
  return pair_ != nullptr;
}

void DeviceTimer::start(CUstream stream) {
  running_ = pair_ && ask.record_event(pair_->before, stream) == CUDA_SUCCESS;
}

void DeviceTimer::stop(CUstream stream) {
  running_ = running_ && ask.record_event(pair_->after, stream) == CUDA_SUCCESS;
}

void DeviceTimer::finish(const record::Timing& timing) {
  if (!running_) return;
  ++pairs_awaited;
  record::CopyCall::await(*std::exchange(pair_, nullptr), timing);
}

void read_device_times() {
  if (pairs_awaited.load(std::memory_order_relaxed) == 0) return;
  const unsigned long long context = current_context();
  const CaptureMode relaxed;
  // The oldest first. If that has not been reached, the rest are unlikely to have been.
  while (true) {
    EventPair* oldest = nullptr;
    std::uint64_t least = UINT64_MAX;
    for (EventPair& pair : used_pairs()) {
      const std::uint64_t serial = pair.state;
      if (serial <= EventPair::in_a_threads_hands || serial >= least || pair.context != context) continue;
      oldest = &pair;
      least = serial;
    }
    if (!oldest || !read(*oldest, least)) return;
  }
}

}  // namespace copyplan::intercept::cuda
