#pragma once

#include <algorithm>
#include <cstddef>

#include "planner/model/strategy.hpp"
#include "transfer/payload.hpp"

namespace copyplan {

using CopyFunction = void (*)(std::byte* to, const std::byte* from, Bytes size);

// Streaming stores bypass the cache, which saves reading each line of the target first. They use the widest
// vectors that this CPU has. Demoting stores go to the shared cache: a device reads from there faster than
// from memory, and several times faster than from a core's own cache. A routine that this CPU lacks is
// memcpy.
CopyFunction function_of(Routine routine);
inline bool cpu_has(Routine routine) {
  return routine == Routine::memcpy || function_of(routine) != function_of(Routine::memcpy);
}

// Copies the first `count` pieces to `to`, one after the other, and prefetches from those that follow. With
// no call for each, more of them are under way at once.
using GatherFunction = void (*)(std::byte* to, std::span<const CopyPiece> pieces, std::size_t count);
GatherFunction gather_of(Routine routine);

// The hardware does not prefetch across gaps, so the rows and pieces this far ahead are asked for by hand.
inline constexpr Bytes lookahead = 12;

// As __builtin_prefetch numbers them. The second level can have three times as many misses under way.
enum class Cache { second_level = 2, first_level = 3 };

// GCC drops a call to a function that only prefetches, so this must be inlined.
template <Direction direction, Cache into = Cache::second_level>
[[gnu::always_inline]] inline void prefetch_start(const std::byte* host, Bytes size) {
  constexpr int for_writing = direction == Direction::d2h ? 1 : 0;
  constexpr Bytes most = 256;
#pragma GCC unroll 4
  for (Bytes at = 0; at < most; at += 64) {
    if (at < size) __builtin_prefetch(host + at, for_writing, static_cast<int>(into));
  }
  // What does not start on a line's boundary may reach into one more.
  if (size > 0) __builtin_prefetch(host + std::min(size, most) - 1, for_writing, static_cast<int>(into));
}

// On x86-64, a release store does not order streaming stores: call this before telling anyone of them.
void drain_streaming_stores();

}  // namespace copyplan
