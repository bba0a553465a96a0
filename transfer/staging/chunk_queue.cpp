#include "transfer/staging/chunk_queue.hpp"

#include <algorithm>
#include <array>
#include <utility>

#include "transfer/host/pages.hpp"
#include "transfer/staging/revocable_copy.hpp"

namespace copyplan {

ChunkQueue::ChunkQueue(const ChunkSource& source, const ChunkLayout& layout, SteadyClock::duration spin)
    : source_{source},
      layout_{layout},
      revocable_{revocation_enabled() ? source.contiguous_memory() : nullptr},
      spin_{spin},
      slots_(std::min(layout.slots, layout.chunks)) {}

void ChunkQueue::allow(Bytes end) {
  // Helpers keep reading this line, so it is written only for a change.
  if (end != allowed_.load(std::memory_order_relaxed)) allowed_.store(end, std::memory_order_release);
}

Bytes ChunkQueue::copied() {
  if (failed_.load(std::memory_order_acquire)) {
    // The error leaves the queue, or a late helper would destroy it. TSan cannot see that that is safe.
    failed_.store(false, std::memory_order_relaxed);
    std::rethrow_exception(std::exchange(failure_, nullptr));
  }
  while (copied_ < layout_.chunks &&
         slot_of(copied_).state.load(std::memory_order_acquire) == state_of(copied_, done)) {
    ++copied_;
  }
  return copied_;
}

Bytes ChunkQueue::taken_by_helpers() const {
  return next_.load(std::memory_order_relaxed) + touched_.load(std::memory_order_relaxed) - taken_by_caller_;
}

// A chunk is taken only once it can be copied, so that a thread which loses its core while it waits holds
// nobody up.
std::optional<Bytes> ChunkQueue::take_chunk_below(Bytes end) {
  Bytes chunk = next_.load(std::memory_order_relaxed);
  do {
    if (chunk >= std::min(layout_.chunks, end)) return std::nullopt;
  } while (!next_.compare_exchange_weak(chunk, chunk + 1, std::memory_order_relaxed));
  return chunk;
}

bool ChunkQueue::touch_one() {
  const Bytes part = next_to_touch_.fetch_add(1, std::memory_order_relaxed);
  if (part >= layout_.untouched.size()) return false;
  touch(layout_.untouched[part]);
  touched_.fetch_add(1, std::memory_order_release);
  return true;
}

void ChunkQueue::exchange(Bytes chunk) {
  source_.exchange(layout_.direction, layout_.offset + chunk * layout_.chunk_bytes,
                   layout_.slots_of(chunk, chunk + 1), layout_.routine);
  slot_of(chunk).state.store(state_of(chunk, done), std::memory_order_release);
}

bool ChunkQueue::step() {
  // A copy that ran ahead would fault on a page that another thread is clearing.
  if (!all_touched()) {
    if (!touch_one()) return false;
  } else if (const auto chunk = take_chunk()) {
    exchange(*chunk);
  } else {
    return false;
  }
  ++taken_by_caller_;
  return true;
}

template <class Work>
bool ChunkQueue::holding(ThreadPool::Helper& helper, Work work) {
  helper.hold();
  ++holders_;
  bool worked = false;
  std::exception_ptr failure;
  try {
    worked = !closed_ && work();
  } catch (const std::exception&) {
    failure = std::current_exception();
  }
  if (failure) {
    std::call_once(first_failure_, [&] {
      failure_.swap(failure);
      failed_.store(true, std::memory_order_release);
    });
  }
  --holders_;
  helper.release();
  return worked;
}

void ChunkQueue::copy_as_helper(ThreadPool::Helper& helper, Bytes chunk) {
  Slot& slot = slot_of(chunk);
  std::uint64_t held = state_of(chunk, with_helper);
  // The caller may have taken the chunk over even before this.
  std::uint64_t before = slot.state.load();
  helper.hold();
  if (before > held || !slot.state.compare_exchange_strong(before, held)) return helper.release();

  std::byte* const host = revocable_ + layout_.offset + chunk * layout_.chunk_bytes;
  const auto ring = layout_.slots_of(chunk, chunk + 1);
  const bool up = layout_.direction == Direction::h2d;
  copy_revocably(layout_.routine, up ? ring.data() : host, up ? host : ring.data(), ring.size(),
                 {slot.state, held, slot.progress});
  drain_streaming_stores();
  if (!slot.state.compare_exchange_strong(held, state_of(chunk, done))) --unstopped_;
  helper.release();
}

bool ChunkQueue::step_as_helper(ThreadPool::Helper& helper) {
  if (!all_touched()) {
    return next_to_touch_.load(std::memory_order_relaxed) < layout_.untouched.size() &&
           holding(helper, [&] { return touch_one(); });
  }
  if (revocable_) {
    const auto chunk = take_chunk();
    if (chunk) copy_as_helper(helper, *chunk);
    return chunk.has_value();
  }
  return has_work() && holding(helper, [&] {
           const auto chunk = take_chunk();
           if (chunk) exchange(*chunk);
           return chunk.has_value();
         });
}

// A prefetch reads nothing that could be stale, and faults on nothing that has been freed.
void ChunkQueue::read_ahead(ThreadPool::Helper& helper) {
  const auto shut = [&] { return allowed_.load(std::memory_order_acquire) == 0; };
  const auto chunk = shut() ? take_chunk_below(layout_.slots) : std::nullopt;
  if (!chunk) return;
  const std::byte* const host = revocable_ + layout_.offset + *chunk * layout_.chunk_bytes;
  const Bytes size = layout_.slots_of(*chunk, *chunk + 1).size();
  for (Bytes at = 0; at < size && (at % (4 * KiB) != 0 || shut()); at += 64) {
    __builtin_prefetch(host + at, 0, static_cast<int>(Cache::second_level));
  }
  for (Backoff backoff{spin_}; shut(); backoff.pause()) {
    if (closed_.load(std::memory_order_relaxed) || !helper.still_wanted()) return;
  }
  copy_as_helper(helper, *chunk);
}

void ChunkQueue::help(ThreadPool::Helper& helper) noexcept {
  ++helpers_;
  if (layout_.read_ahead && revocable_) read_ahead(helper);
  const auto open = [&] {
    return next_.load(std::memory_order_relaxed) < layout_.chunks && !closed_.load(std::memory_order_relaxed);
  };
  for (Backoff backoff{spin_}; open() && helper.still_wanted();) {
    step_as_helper(helper) ? backoff.reset() : backoff.pause();
  }
  --helpers_;
}

bool ChunkQueue::take_over_stalled() {
  if (!revocable_) return false;
  const Bytes watched = std::exchange(seen_taken_, next_.load(std::memory_order_relaxed));
  std::array<Bytes, 32> stalled{};
  std::size_t count = 0;
  int revoked = 0;
  for (Bytes chunk = copied(); chunk < seen_taken_ && count < stalled.size(); ++chunk) {
    Slot& slot = slot_of(chunk);
    std::uint64_t state = slot.state.load();
    if (state == state_of(chunk, done)) continue;
    const std::uint32_t progress = slot.progress.load(std::memory_order_relaxed);
    const bool same_state = std::exchange(slot.seen_state, state) == state;
    const bool same_progress = std::exchange(slot.seen_progress, progress) == progress;
    if (chunk < watched && same_state && same_progress &&
        slot.state.compare_exchange_strong(state, state_of(chunk, with_caller))) {
      stalled[count++] = chunk;
      revoked += state == state_of(chunk, with_helper);
    }
  }
  stop(revoked);
  for (const Bytes chunk : std::span{stalled}.first(count)) exchange(chunk);
  return count > 0;
}

// Where the kernel will not stop them, the helpers must be waited for.
void ChunkQueue::stop(int revoked) {
  unstopped_ += revoked;
  if (revoked == 0 || stop_revoked_copies()) return;
  for (Backoff backoff{spin_}; unstopped_ > 0;) backoff.pause();
}

void ChunkQueue::close() {
  closed_ = true;
  if (!revocable_) return;
  int revoked = 0;
  for (Slot& slot : slots_) revoked += slot.state.exchange(UINT64_MAX) % 4 == with_helper;
  stop(revoked);
}

}  // namespace copyplan
