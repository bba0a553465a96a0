#include "intercept/record/cuda/copies.hpp"

#include <utility>

#include "intercept/cuda/driver.hpp"
#include "intercept/preload/process.hpp"
#include "intercept/record/calls.hpp"
#include "intercept/record/job.hpp"
#include "intercept/record/sites/site.hpp"

namespace copyplan::intercept::cuda {
namespace {

using record::Nanoseconds;

struct EventPair : record::TimingSlot {
  std::atomic<unsigned long long> context{};
  CUevent before = nullptr;
  CUevent after = nullptr;
};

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
  pair.state = EventPair::claimed;
  const CaptureMode relaxed;
  if (driver.create_event(&pair.before, CU_EVENT_DEFAULT) != CUDA_SUCCESS ||
      driver.create_event(&pair.after, CU_EVENT_DEFAULT) != CUDA_SUCCESS)
    return nullptr;
  pair.context = context;
  return &pair;
}

// False if it has not been reached.
bool read(EventPair& pair, std::uint64_t serial) {
  if (!pair.take(serial)) return false;
  float milliseconds = 0;
  const CUresult result = driver.elapsed_time(&milliseconds, pair.before, pair.after);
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

// Reads the pairs of the current context that have been reached.
void read_device_times() {
  if (pairs_awaited.load(std::memory_order_relaxed) == 0) return;
  const unsigned long long context = current_context_id();
  const CaptureMode relaxed;
  // The oldest first. If that has not been reached, the rest are unlikely to have been.
  while (true) {
    EventPair* oldest = nullptr;
    std::uint64_t least = UINT64_MAX;
    for (EventPair& pair : used_pairs()) {
      const std::uint64_t serial = pair.state;
      if (serial <= EventPair::claimed || serial >= least || pair.context != context) continue;
      oldest = &pair;
      least = serial;
    }
    if (!oldest || !read(*oldest, least)) return;
  }
}

// Times a copy on the device, between two events in its stream. They are read in some later call, once they
// have been reached, so nothing ever waits for them.
class DeviceTimer {
 public:
  DeviceTimer() = default;
  DeviceTimer(const DeviceTimer&) = delete;
  DeviceTimer& operator=(const DeviceTimer&) = delete;

  ~DeviceTimer() {
    if (pair_) pair_->state = EventPair::unused;
  }

  // Events cost the host several microseconds, so only some copies get them. `needed` is for a copy that
  // takes far longer than that. The stream is not being captured.
  bool reserve(bool needed) {
    if (!needed && !record::tables().hash && !is_affordable()) return false;
    read_device_times();
    const unsigned long long context = current_context_id();
    pair_ = context != 0 ? take_pair(context) : nullptr;
    return pair_ != nullptr;
  }

  void start(CUstream stream) {
    running_ = pair_ && driver.record_event(pair_->before, stream) == CUDA_SUCCESS;
  }

  void stop(CUstream stream) {
    running_ = running_ && driver.record_event(pair_->after, stream) == CUDA_SUCCESS;
  }

  // After the copy was entered.
  void finish(const record::Timing& timing) {
    if (!running_) return;
    ++pairs_awaited;
    record::CopyCall::await(*std::exchange(pair_, nullptr), timing);
  }

 private:
  EventPair* pair_ = nullptr;
  bool running_ = false;
};

// By ordinal.
constinit std::array<std::atomic<std::uint8_t>, 64> device_rows{};

std::uint8_t current_device_row() {
  CUdevice device = 0;
  if (driver.current_device(&device) != CUDA_SUCCESS) return 0;
  const bool is_kept = static_cast<std::size_t>(device) < device_rows.size();
  if (const std::uint8_t known = is_kept ? device_rows[device].load() : 0) return known;
  decltype(record::DeviceRow::name) name{};
  const CUuuid uuid = uuid_of(device);
  driver.device_name(name.data(), static_cast<int>(name.size() - 1), device);
  const auto row =
      record::device_index(Api::cuda, name.data(), std::bit_cast<std::array<unsigned char, 16>>(uuid));
  if (is_kept) device_rows[device] = row;
  return row;
}

bool is_busy(CUstream stream) {
  const CaptureMode relaxed;
  return driver.query_stream(stream) != CUDA_SUCCESS;
}

// `stream` is null for a wait for less than a whole stream.
void record_wait(Call& call, const record::Stream* stream) {
  record::WaitCall wait{stream};
  if (call.make() != CUDA_SUCCESS) return;
  const bool ended_copy = wait.end_copy();
  read_device_times();
  if (!ended_copy) wait.enter(current_device_row());
}

void record_pinning(Operation operation, std::size_t bytes, FunctionRef<bool()> make) {
  const record::InDriver in_driver;
  record::CallRecord entry{
      .kind = record::kind_of(record::own_site(), current_device_row(), operation, bytes, HostMemory::pinned),
      .start = record::now(),
      .bytes = static_cast<std::int64_t>(bytes)};
  if (!make()) return;
  entry.end = record::now();
  entry.set(record::reroutable, operation == Operation::pin && !reroutes());
  if (operation == Operation::unpin && record::may_be_busy()) {
    // Freeing waits for all work on the device, and by itself takes no more than about this.
    const record::Nanoseconds most = 1'000'000 + entry.bytes / 2;
    entry.waited = std::max<record::Nanoseconds>(entry.end - entry.start - most, 0);
  }
  record::record_timed(entry);
}

}  // namespace

void record_copy(const Copy& copy, FunctionRef<bool()> take_turn, FunctionRef<bool()> make) {
  auto* const stream = static_cast<CUstream>(copy.stream);
  if (copy.bytes() == 0 || copy.within_host) return static_cast<void>(make());
  if (is_captured(stream)) {
    if (make() && copy.operation != Operation::device_copy) ++record::tables().captured;
    return;
  }
  record::CopyCall call{copy, current_device_row()};

  DeviceTimer timer;
  call.may_wait = record::may_be_busy();
  // A batch of pageable memory waits for its stream's own work, and would for an event behind the legacy
  // stream's.
  const bool may_mark = copy.shape != Shape::batch || copy.memory != HostMemory::pageable;
  if (record::is_large(copy) && (copy.blocks() || (may_mark && timer.reserve(false))))
    call.may_wait = is_busy(stream);
  if (record::is_large(copy) && call.may_wait && copy.waits_for_stream()) {
    // The driver gets an upload ready while it waits, and a wait of ours would prevent that. A call that it
    // refuses returns at once, whatever the stream is waiting for.
    if (copy.is_upload() || copy.bypass || !call.wait_first(take_turn))
      timer.reserve(copy.returns == Returns::after_copy);
  }
  // Whether `run` takes such a copy depends on its stream.
  if (!copy.blocks() && call.is_reroutable) call.is_reroutable = take_turn();

  timer.start(stream);
  if (!call.make(make)) return;
  timer.stop(stream);
  if (copy.drains) read_device_times();
  timer.finish(call.enter());
}

void record_launch(Call& call) {
  record::record_launch(call.stream);
  call.make();
}

void record_queued(Call& call) {
  record::note_queued(call.stream);
  call.make();
}

void record_stream_wait(Call& call) {
  const record::Stream whole = call.stream;
  record_wait(call, &whole);
}

void record_event_wait(Call& call) { record_wait(call, nullptr); }

void record_pin(std::size_t bytes, FunctionRef<bool()> make) { record_pinning(Operation::pin, bytes, make); }

void record_unpin(Call& call, Word memory) {
  if (memory == 0) return static_cast<void>(call.make());
  record_pinning(Operation::unpin, look_up(memory, true).size, [&] { return call.make() == CUDA_SUCCESS; });
}

}  // namespace copyplan::intercept::cuda
