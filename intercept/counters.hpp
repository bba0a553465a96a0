#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>

// What became of a job's copies. COPYPLAN_RUN_COUNTERS names a file of at least sizeof(Counters) zero bytes,
// which every process of the job maps and adds to, so children and crashes lose nothing.
namespace copyplan::intercept {

inline constexpr const char* counters_variable = "COPYPLAN_RUN_COUNTERS";

// Why a copy was left to the program's own call.
enum class Reason : std::uint8_t {
  too_small,
  pinned,
  managed_or_device,  // Neither side is ordinary host memory.
  under_capture,
  busy_stream,  // Rerouting would wait where the program's call does not.
  plain_is_faster,
  not_yet_repaid,
  limits,  // Too few threads, or too little pinned memory, is allowed or free.
  our_failure,
  unknown_form,
  other_context,
  invalid,       // The driver is expected to refuse it.
  comparing,     // The plain call was timed, to see that rerouting still wins.
  non_blocking,  // The driver may copy while the program works on.
};
inline constexpr std::array reason_names{
    "too_small",      "pinned",      "managed_or_device", "under_capture", "busy_stream",   "plain_is_faster",
    "not_yet_repaid", "limits",      "our_failure",       "unknown_form",  "other_context", "invalid",
    "comparing",      "non_blocking"};
static_assert(reason_names.size() == static_cast<std::size_t>(Reason::non_blocking) + 1);

using Counter = std::atomic<std::uint64_t>;
static_assert(Counter::is_always_lock_free, "processes share it");

struct Tally {
  Counter calls;
  Counter bytes;

  void add(std::uint64_t size) {
    calls.fetch_add(1, std::memory_order_relaxed);
    bytes.fetch_add(size, std::memory_order_relaxed);
  }
};

struct Rerouted {
  Tally all;
  Counter nanoseconds;  // Without the wait for earlier work.
  // Those for which the plain call's time is known, from the profile or from timing it. They saved
  // plain_nanoseconds - compared_nanoseconds; what the others saved is unknown.
  Tally compared;
  Counter compared_nanoseconds;
  Counter plain_nanoseconds;
};

struct Counters {
  Counter processes;  // Programs that were entered. A fork without an exec is not counted again.
  Rerouted uploads;
  Rerouted downloads;
  std::array<Tally, reason_names.size()> left_alone;
  Counter most_pinned;  // The most bytes that one process had pinned for one device.

  Tally& left(Reason reason) { return left_alone[static_cast<std::size_t>(reason)]; }
  const Tally& left(Reason reason) const { return left_alone[static_cast<std::size_t>(reason)]; }
};

}  // namespace copyplan::intercept
