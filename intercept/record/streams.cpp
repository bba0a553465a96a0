#include "intercept/record/streams.hpp"

#include <span>

#include "intercept/record/job.hpp"
#include "intercept/record/timing.hpp"

namespace copyplan::intercept::record {
namespace {

constexpr auto relaxed = std::memory_order_relaxed;

// A bit for each stream with work in it. Two that share one only make an estimate worse.
constinit std::atomic<std::uint64_t> busy_streams{};

std::uint64_t bits_of(Stream stream) {
  return stream == every_stream ? ~std::uint64_t{}
                                : std::uint64_t{1} << (mix(0, reinterpret_cast<Address>(stream)) >> 58);
}

constinit std::atomic<Stream> kernels_stream{};
constinit std::atomic<bool> kernel_since_copy{};
constinit std::atomic<bool> kernel_since_wait{};
constinit std::atomic<int> turns_taken{};

struct Turn {
  Kind kind;
  std::int64_t bytes = 0;
  std::int64_t queued_bytes = 0;  // Of copies that the host did not wait for at the time.
};

// Since the last wait, under the ProcessLock.
constinit std::array<Turn, 16> turns{};
constinit std::atomic<std::size_t> turn_count{};

Turn* find_turn(Kind kind) {
  for (Turn& turn : std::span{turns.data(), turn_count.load()}) {
    if (std::bit_cast<std::uint64_t>(turn.kind) == std::bit_cast<std::uint64_t>(kind)) return &turn;
  }
  return nullptr;
}

}  // namespace

void note_queued(Stream stream) {
  if (!may_be_busy(stream)) busy_streams.fetch_or(bits_of(stream), relaxed);
}

void note_kernel(Stream stream) {
  note_queued(stream);
  if (kernels_stream.load(relaxed) != stream) {
    kernels_stream.store(stream, relaxed);
    turns_taken.store(0, relaxed);
  }
  kernel_since_copy.store(true, relaxed);
  kernel_since_wait.store(true, relaxed);
}

void note_drained(Stream stream) {
  if (may_be_busy(stream)) busy_streams.fetch_and(~bits_of(stream), relaxed);
}

bool may_be_busy(Stream stream) { return (busy_streams.load(relaxed) & bits_of(stream)) != 0; }

bool takes_turns_with_kernels(Stream stream) {
  constexpr int enough = 2;
  if (kernels_stream.load(relaxed) != stream) return false;
  if (kernel_since_copy.exchange(false, relaxed) && turns_taken.load(relaxed) < enough) ++turns_taken;
  return turns_taken.load(relaxed) >= enough;
}

void note_turn(const CallRecord& copy) {
  const ProcessLock lock;
  Turn* turn = find_turn(copy.kind);
  if (!turn && turn_count == turns.size()) return;
  if (!turn) turn = &(turns[turn_count++] = {copy.kind});
  turn->bytes += copy.bytes;
  if (!copy.has(blocking)) turn->queued_bytes += copy.bytes;
}

void note_waited_for(const CallRecord& copy) {
  const ProcessLock lock;
  if (Turn* const turn = find_turn(copy.kind)) turn->queued_bytes -= copy.bytes;
}

void credit_turns(Nanoseconds waited) {
  // Without a kernel, an upload's own wait would use up its turn before the kernels that it is for.
  if (!kernel_since_wait.load(relaxed)) return;
  kernel_since_wait.store(false, relaxed);
  if (turn_count.load(relaxed) == 0) return;
  const ProcessLock lock;
  const std::span known{turns.data(), turn_count.exchange(0)};
  double bytes = 0;
  for (const Turn& turn : known) {
    bytes += static_cast<double>(turn.bytes);
    if (turn.queued_bytes > 0)
      waited -=
          usual_time(Operation{turn.kind.operation}, HostMemory{turn.kind.memory}, false, turn.queued_bytes);
  }
  if (waited <= 0) return;
  for (const Turn& turn : known) {
    const double part = static_cast<double>(turn.bytes) / bytes;
    add_kernel_time(turn.kind, static_cast<Nanoseconds>(part * static_cast<double>(waited)));
  }
}

}  // namespace copyplan::intercept::record
