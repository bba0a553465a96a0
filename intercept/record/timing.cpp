#include "intercept/record/timing.hpp"

#include <span>

#include "intercept/record/job.hpp"

namespace copyplan::intercept::record {
namespace {

// The first guesses, until a copy has been timed.
constinit std::atomic<Nanoseconds> small_copy_time{10'000};
constexpr double first_nanoseconds_per_byte = 0.1;

constinit std::array<std::atomic<double>, 8> nanoseconds_per_byte{};

std::atomic<double>& pace_of(Operation operation, HostMemory memory, bool into_untouched) {
  return nanoseconds_per_byte[(operation == Operation::upload ? 0 : 4) +
                              (memory == HostMemory::pinned ? 0 : 2) + (into_untouched ? 1 : 0)];
}

// What such a copy has lately taken in this process.
Nanoseconds usual_time(Operation operation, HostMemory memory, bool into_untouched, std::int64_t bytes) {
  const double pace = pace_of(operation, memory, into_untouched).load(std::memory_order_relaxed);
  return small_copy_time.load(std::memory_order_relaxed) +
         static_cast<Nanoseconds>(static_cast<double>(bytes) *
                                  (pace > 0 ? pace : first_nanoseconds_per_byte));
}

Nanoseconds usual_time_of(const CallRecord& entry) {
  return usual_time(Operation{entry.kind.operation}, HostMemory{entry.kind.memory}, entry.has(untouched),
                    entry.bytes);
}

// A clock that runs at 1/n of the speed while n threads copy.
struct SharedClock {
  std::atomic<int> threads{};
  std::atomic<Nanoseconds> updated{};
  Nanoseconds time = 0;

  void advance(int arrivals) {
    const Nanoseconds current = now();
    if (threads > 0) time += (current - updated) / threads;
    updated = current;
    threads += arrivals;
  }
};
constinit SharedClock shared_clock;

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

// After the latest upload that waited, under the ProcessLock. Any thread may launch the next kernels.
constinit trace::RunAhead run_ahead;
constinit Kind blocking_upload;
constinit std::atomic<bool> may_run_ahead{};

}  // namespace

void note_for_run_ahead(trace::RunAhead::Call call, const CallRecord& entry) {
  const bool opens = call == trace::RunAhead::Call::upload && entry.waited >= trace::RunAhead::least_wait;
  if (!opens && !may_run_ahead.load(relaxed)) return;
  const Nanoseconds start = entry.start != 0 ? entry.start : now();
  const ProcessLock lock;
  if (const Nanoseconds saved = run_ahead.next(call, start, std::max(start, entry.end), entry.waited))
    add_time(blocking_upload, &Totals::run_ahead, saved);
  if (opens) {
    run_ahead.open(entry.waited, entry.end);
    blocking_upload = entry.kind;
  }
  may_run_ahead.store(run_ahead.is_open(), relaxed);
}

CallRecord Timing::estimated() const {
  CallRecord better = entry;
  better.set(untimed, !entry.has(blocking) && on_device == 0);
  better.measured = !better.has(untimed);
  if (!entry.has(blocking)) {
    // Until its events are read, all that is known is what the call took.
    better.own = on_device != 0    ? on_device
                 : may_have_waited ? std::min(on_host, usual_time_of(entry))
                                   : on_host;
    better.end = std::max(entry.end, entry.start + on_device);
    return better;
  }
  const bool is_pinned = entry.kind.memory == static_cast<std::uint8_t>(HostMemory::pinned);
  if (on_device != 0 && (may_have_waited || (is_pinned && host_is_unreliable))) {
    better.own = is_pinned && host_is_unreliable ? on_device : std::min(on_host, on_device);
  } else {
    better.own = on_host;
    better.measured = !may_have_waited && !host_is_unreliable;
  }
  if (was_held_up) {
    better.own = std::min(better.own, usual_time_of(entry));
    better.measured = false;
  }
  if (on_device == 0 && may_have_waited) {
    const Nanoseconds usual = usual_time_of(entry);
    if (on_host > 2 * usual) better.own = usual;
  }
  better.waited = waited_first + (may_have_waited ? std::max<Nanoseconds>(on_host - better.own, 0) : 0);
  return better;
}

void Timing::revise() {
  const CallRecord better = estimated();
  correct(entry, better);
  learn_from(entry = better);
}

void learn_from(const CallRecord& entry) {
  if (!entry.measured || entry.kind.shape != static_cast<std::uint8_t>(trace::Shape::block)) return;
  if (entry.bytes >= static_cast<std::int64_t>(large_copy)) {
    pace_of(Operation{entry.kind.operation}, HostMemory{entry.kind.memory}, entry.has(untouched))
        .store(static_cast<double>(entry.own) / static_cast<double>(entry.bytes), std::memory_order_relaxed);
  } else if (entry.bytes <= 4096) {
    // One call that lost its core must not move it far.
    const Nanoseconds usual = small_copy_time.load(std::memory_order_relaxed);
    small_copy_time.store(usual + (std::min(entry.own, 2 * usual) - usual) / 8, std::memory_order_relaxed);
  }
}

void TimeShare::begin() {
  const ProcessLock lock;
  shared_clock.advance(1);
  began_ = shared_clock.updated;
  shared_at_first_ = shared_clock.time;
}

double TimeShare::end() const {
  const ProcessLock lock;
  shared_clock.advance(-1);
  const Nanoseconds passed = shared_clock.updated - began_;
  return passed > 0 ? static_cast<double>(shared_clock.time - shared_at_first_) / static_cast<double>(passed)
                    : 1;
}

bool TimeShare::was_used_since(Nanoseconds time) {
  return shared_clock.threads > 0 || shared_clock.updated > time;
}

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
    add_time(turn.kind, &Totals::kernels, static_cast<Nanoseconds>(part * static_cast<double>(waited)));
  }
}

}  // namespace copyplan::intercept::record
