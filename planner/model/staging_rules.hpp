#pragma once

#include <algorithm>
#include <bit>

#include "base/units.hpp"

// When a copy is staged, beyond what a profile says. `run` and the mover follow these rules, and `trace`
// predicts from them.
namespace copyplan {

// Long enough that a helper may be away for half a millisecond before a PCIe 5 link runs dry.
inline constexpr Bytes default_ring_bytes = 32 * MiB;

// Beyond this many, threads only contend for the memory bus.
inline constexpr int most_staging_threads = 16;

// Demoted stores are fast only to lines that the shared cache holds, so the first pass over the ring goes at
// half the rate. A shorter ring has less of that, but leaves a helper less time to be away.
inline constexpr Bytes most_demoted = 16 * MiB;

// Small enough that each thread gets several chunks. The probes start their search from it.
constexpr Bytes first_guess_at_chunk(Bytes size, int threads) {
  // A thread that works alone must also issue a copy for each chunk, so it takes larger ones.
  if (threads == 1) return std::clamp(std::bit_floor(size / 4), 128 * KiB, MiB);
  return std::clamp(std::bit_floor(size / 8 / threads), 32 * KiB, 256 * KiB);
}

// Outside a burst, `run` leaves smaller copies alone, since waking the helpers takes most of what they could
// save.
inline constexpr Bytes least_to_reroute = 512 * KiB;

// Even in a burst, a smaller upload takes no longer than the driver's calls that would queue it.
inline constexpr Bytes least_to_queue = 32 * KiB;

// Half of the ring, so that the next upload can fill the other half.
inline constexpr Bytes most_to_queue = default_ring_bytes / 2;

// Where a program's call may wait, longer uploads are staged in parts, which keeps the ring in the cache.
inline constexpr Bytes most_to_queue_for_programs = 8 * MiB;

// About twice what waking the helpers takes. They spin for no longer between two copies.
inline constexpr std::chrono::microseconds longest_idle_spin{120};

// How many helpers repay their spinning through a burst of uploads of this size, with `gap` between the
// calls. Together they may take four CPU seconds for each second of the vendor's call. With none, it is no
// burst.
constexpr int helpers_in_burst(Bytes size, Seconds gap) {
  constexpr double cpu_allowed = 4;
  constexpr Seconds call{4e-6};
  const auto time_at = [&](double rate) { return call + Seconds{static_cast<double>(size) / rate}; };
  if (size < least_to_queue || gap > std::min<Seconds>(time_at(10e9), longest_idle_spin / 2)) return 0;
  return static_cast<int>(cpu_allowed * time_at(10e9) / (gap + time_at(45e9)));
}

// The usual time between the end of one of a thread's uploads and the start of its next.
class UploadGaps {
 public:
  Seconds begin(Seconds now) { return usual_ += (std::min(now - last_end_, longest) - usual_) / 4; }
  void end(Seconds now) { last_end_ = now; }

 private:
  static constexpr Seconds longest{150e-6};  // So one long pause is forgotten after a few uploads.

  Seconds last_end_{};
  Seconds usual_ = longest;
};

// Below this, asking the kernel about the pages would be a noticeable part of a plain copy.
inline constexpr Bytes least_size_to_inspect = MiB;

// Without a profile, smaller copies have too little to gain for the risk.
inline constexpr Bytes least_staged_on_trial = MiB;

// Staging takes cores and evicts the caller's data from the cache, and neither shows in the copy's time. So
// a plan must beat the plain call by this factor to be kept.
inline constexpr double least_gain_over_plain = 1.12;

// Warm data makes the vendor's call about twice as fast, so a plan that takes more than this share of its
// time may be losing unseen, and is soon compared with it.
inline constexpr double close_to_plain = 0.4;

// Later comparisons with the vendor's call may cost one part in this many of the time.
inline constexpr double parts_per_comparison = 200;

}  // namespace copyplan
