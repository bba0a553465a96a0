#include "intercept/record/timing.hpp"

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

}  // namespace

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

Nanoseconds usual_time(Operation operation, HostMemory memory, bool into_untouched, std::int64_t bytes) {
  const double pace = pace_of(operation, memory, into_untouched).load(std::memory_order_relaxed);
  return small_copy_time.load(std::memory_order_relaxed) +
         static_cast<Nanoseconds>(static_cast<double>(bytes) *
                                  (pace > 0 ? pace : first_nanoseconds_per_byte));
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

}  // namespace copyplan::intercept::record
