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

// `run` leaves smaller copies alone, since waking the helpers takes most of what they could save.
inline constexpr Bytes least_to_reroute = 512 * KiB;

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
