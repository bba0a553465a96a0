#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>

#include "planner/model/strategy.hpp"

// A copy that can be taken away from a thread which has lost its core. Left alone, that thread would go on
// when it next ran, in memory that its owner may have freed by then. Here it copies in Linux's restartable
// sequences (rseq), so it comes back to a check of its claim.
namespace copyplan {

// Takes tens of milliseconds the first time. Revocation stays off before Linux 5.10, and where a sandbox
// forbids its system calls.
void enable_revocation();
bool revocation_enabled();

struct CopyClaim {
  const std::atomic<std::uint64_t>& state;
  std::uint64_t held;                    // The claim stands while `state` has this value.
  std::atomic<std::uint32_t>& progress;  // Counts up every few microseconds.
};

// Stops early if the claim is revoked. Streaming stores are left to drain.
void copy_revocably(Routine routine, std::byte* to, const std::byte* from, Bytes size,
                    const CopyClaim& claim);

// Once this has returned true, no byte is copied under a claim that was revoked before the call. A page fault
// that is under way still goes on.
bool stop_revoked_copies();

}  // namespace copyplan
