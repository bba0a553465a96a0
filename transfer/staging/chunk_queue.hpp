#pragma once

#include <atomic>
#include <exception>
#include <mutex>
#include <span>
#include <vector>

#include "transfer/staging/host_side.hpp"
#include "transfer/staging/thread_pool.hpp"

namespace copyplan {

// A stretch of a source, cut into numbered chunks. Chunk n uses slot n modulo the number of slots.
struct ChunkLayout {
  static constexpr Bytes max_slots = 256;

  Direction direction = Direction::h2d;
  Bytes offset = 0;  // In the source.
  Bytes size = 0;
  std::span<std::byte> ring;
  Bytes chunk_bytes = 0;
  Routine routine = Routine::memcpy;
  // Memory to fault in before any chunk is copied, in parts that each go to one thread.
  std::span<const std::span<std::byte>> untouched;
  // Until any chunk is allowed, each helper fetches its first into its cache.
  bool read_ahead = false;
  Bytes chunks = (size + chunk_bytes - 1) / chunk_bytes;
  Bytes slots = std::min(max_slots, ring.size() / chunk_bytes);

  // The ring's part for the chunks from `first` up to `end`, which must not wrap.
  std::span<std::byte> slots_of(Bytes first, Bytes end) const {
    return ring.subspan(first % slots * chunk_bytes, std::min(end * chunk_bytes, size) - first * chunk_bytes);
  }
};

// The CPU's half of a staged transfer: any number of threads copy chunks between a source and a ring. One of
// them, the caller, says which chunks may be copied, and learns which have been. Once all are, or the queue
// is closed and at rest, no helper touches the source or the ring, however late it comes.
class ChunkQueue final : public ThreadPool::Job {
 public:
  // A helper with nothing to do spins for `spin` before it yields its core.
  ChunkQueue(const ChunkSource& source, const ChunkLayout& layout, SteadyClock::duration spin);

  void help(ThreadPool::Helper& helper) noexcept override;

  // The rest is for the caller.

  // The chunks below `end` have a free slot (upload), or have arrived in theirs (download).
  void allow(Bytes end);
  // How many chunks from the start on are copied. Throws what the source threw; only close may follow.
  Bytes copied();
  bool all_touched() const { return touched_.load(std::memory_order_acquire) >= layout_.untouched.size(); }
  // Does one chunk's work, if there is any to do right now.
  bool step();
  // Grows whenever a helper takes on work.
  Bytes taken_by_helpers() const;
  bool has_work() const {
    return next_.load(std::memory_order_relaxed) <
           std::min(layout_.chunks, allowed_.load(std::memory_order_relaxed));
  }
  int helpers() const { return helpers_.load(std::memory_order_relaxed); }

  // Copies anew each chunk whose helper has not got on since the last call. False if there was none.
  bool take_over_stalled();

  // Ends it early. Helpers may still be at work until at_rest.
  void close();
  bool has_holders() const { return holders_ > 0; }
  // A revoked helper copies no more. But it may be inside a page fault, which the kernel will retry, and that
  // is fatal once the memory has been unmapped.
  bool at_rest() const { return unstopped_ == 0 && !(closed_ && has_holders()); }

 private:
  // A slot's state only ever grows: it is four times its chunk's number, plus one of these.
  enum Phase : std::uint64_t { with_helper = 1, with_caller = 2, done = 3 };
  static constexpr std::uint64_t state_of(Bytes chunk, Phase phase) { return chunk * 4 + phase; }

  struct alignas(64) Slot {
    std::atomic<std::uint64_t> state{0};
    std::atomic<std::uint32_t> progress{0};
    // As take_over_stalled last saw them.
    std::uint32_t seen_progress = 0;
    std::uint64_t seen_state = 0;
  };

  Slot& slot_of(Bytes chunk) { return slots_[chunk % layout_.slots]; }
  std::optional<Bytes> take_chunk_below(Bytes end);
  std::optional<Bytes> take_chunk() { return take_chunk_below(allowed_.load(std::memory_order_acquire)); }
  void read_ahead(ThreadPool::Helper& helper);
  bool touch_one();
  void exchange(Bytes chunk);
  void copy_as_helper(ThreadPool::Helper& helper, Bytes chunk);
  void stop(int revoked);
  bool step_as_helper(ThreadPool::Helper& helper);
  template <class Work>
  bool holding(ThreadPool::Helper& helper, Work work);

  const ChunkSource& source_;
  const ChunkLayout layout_;
  std::byte* const revocable_;  // The source's memory, if helpers copy it so that the caller can take over.
  const SteadyClock::duration spin_;
  std::vector<Slot> slots_;
  std::once_flag first_failure_;
  std::exception_ptr failure_;

  // Written by different threads, so each group has a cache line of its own.
  alignas(64) Bytes copied_ = 0;
  Bytes taken_by_caller_ = 0;
  Bytes seen_taken_ = 0;
  alignas(64) std::atomic<Bytes> allowed_{0};
  std::atomic<bool> closed_{false};
  std::atomic<bool> failed_{false};
  alignas(64) std::atomic<Bytes> next_{0};
  alignas(64) std::atomic<Bytes> next_to_touch_{0};
  std::atomic<Bytes> touched_{0};
  alignas(64) std::atomic<int> helpers_{0};
  alignas(64) std::atomic<int> holders_{0};  // Helpers in work that cannot be revoked.
  std::atomic<int> unstopped_{0};            // Revoked copies whose helpers have yet to notice.
};

}  // namespace copyplan
