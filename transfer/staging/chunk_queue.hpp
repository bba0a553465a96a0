#pragma once

#include <array>
#include <atomic>
#include <exception>
#include <mutex>
#include <span>

#include "transfer/staging/host_side.hpp"
#include "transfer/staging/thread_pool.hpp"

namespace copyplan {

// The CPU's half of a staged transfer: any number of threads copy numbered chunks between the caller's memory
// and the slots of a ring. One of them, the caller, says which chunks may be copied, and learns which have
// been. Chunk n uses slot n modulo the number of slots.
class ChunkQueue final : public ThreadPool::Job {
 public:
  static constexpr Bytes max_slots = 256;

  // Covers `size` bytes of the host's run from `offset` on.
  ChunkQueue(Direction direction, const ChunkSource& host, Bytes offset, Bytes size,
             std::span<std::byte> ring, Bytes chunk_bytes, Routine routine);

  Bytes chunks() const { return chunks_; }
  Bytes slots() const { return slots_; }
  Bytes chunk_bytes() const { return chunk_bytes_; }
  // The ring's part for the chunks from `first` up to `end`, which must not wrap.
  std::span<std::byte> slots_of(Bytes first, Bytes end) const;

  // Has the threads fault these pages in before they copy. Taking whole huge pages in turn, no two of them
  // clear the same one.
  void touch_first(std::span<std::byte> pages) { untouched_ = pages; }

  // For the caller: the chunks below `end` have a free slot (upload), or have arrived in theirs (download).
  void allow(Bytes end) { allowed_.store(end, std::memory_order_release); }
  // For the caller: how many chunks from the start on are copied. Throws what the source threw.
  Bytes copied();
  void abandon() { next_.store(chunks_, std::memory_order_relaxed); }

  // Does one chunk's work, if there is any to do right now.
  bool step();
  void help() noexcept override;

 private:
  bool touch_one();

  Direction direction_;
  const ChunkSource& host_;
  Bytes offset_;
  Bytes size_;
  std::span<std::byte> ring_;
  Bytes chunk_bytes_;
  Bytes chunks_;
  Bytes slots_;
  Routine routine_;
  std::span<std::byte> untouched_;
  std::once_flag first_failure_;
  std::exception_ptr failure_;
  std::atomic<bool> failed_{false};

  // Written by different threads, so each has a cache line of its own.
  alignas(64) Bytes copied_ = 0;
  alignas(64) std::atomic<Bytes> allowed_{0};
  alignas(64) std::atomic<Bytes> next_{0};
  alignas(64) std::atomic<Bytes> next_to_touch_{0};
  std::atomic<Bytes> touched_{0};
  alignas(64) std::array<std::atomic<Bytes>, max_slots> last_copied_{};  // Per slot: a chunk's number + 1.
};

}  // namespace copyplan
