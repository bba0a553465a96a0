#include "transfer/staging/chunk_queue.hpp"

#include <algorithm>

#include "transfer/host/pages.hpp"
#include "transfer/staging/backoff.hpp"

namespace copyplan {

ChunkQueue::ChunkQueue(Direction direction, const ChunkSource& host, Bytes offset, Bytes size,
                       std::span<std::byte> ring, Bytes chunk_bytes, Routine routine)
    : direction_{direction},
      host_{host},
      offset_{offset},
      size_{size},
      ring_{ring},
      chunk_bytes_{chunk_bytes},
      chunks_{divide_up(size, chunk_bytes)},
      slots_{std::min(max_slots, ring.size() / chunk_bytes)},
      routine_{routine} {}

std::span<std::byte> ChunkQueue::slots_of(Bytes first, Bytes end) const {
  return ring_.subspan(first % slots_ * chunk_bytes_,
                       std::min(end * chunk_bytes_, size_) - first * chunk_bytes_);
}

Bytes ChunkQueue::copied() {
  if (failed_.load(std::memory_order_acquire)) std::rethrow_exception(failure_);
  while (last_copied_[copied_ % slots_].load(std::memory_order_acquire) == copied_ + 1) ++copied_;
  return copied_;
}

bool ChunkQueue::touch_one() {
  if (next_to_touch_.load(std::memory_order_relaxed) >= untouched_.size()) return false;
  const Bytes offset = next_to_touch_.fetch_add(huge_page_bytes, std::memory_order_relaxed);
  if (offset >= untouched_.size()) return false;
  touch(untouched_.subspan(offset, huge_page_bytes));
  touched_.fetch_add(huge_page_bytes, std::memory_order_release);
  return true;
}

bool ChunkQueue::step() {
  // A copy that ran ahead would fault on a page that another thread is clearing.
  if (touched_.load(std::memory_order_acquire) < untouched_.size()) return touch_one();
  // A chunk is claimed only once it can be copied, so that a thread which loses its core while it waits holds
  // nobody up.
  Bytes chunk = next_.load(std::memory_order_relaxed);
  do {
    if (chunk >= std::min(chunks_, allowed_.load(std::memory_order_acquire))) return false;
  } while (!next_.compare_exchange_weak(chunk, chunk + 1, std::memory_order_relaxed));
  try {
    host_.exchange(direction_, offset_ + chunk * chunk_bytes_, slots_of(chunk, chunk + 1), routine_);
  } catch (const std::exception&) {
    std::call_once(first_failure_, [this] { failure_ = std::current_exception(); });
    failed_.store(true, std::memory_order_release);
    abandon();
    return false;
  }
  last_copied_[chunk % slots_].store(chunk + 1, std::memory_order_release);
  return true;
}

void ChunkQueue::help() noexcept {
  for (Backoff backoff; next_.load(std::memory_order_relaxed) < chunks_;) {
    step() ? backoff.reset() : backoff.pause();
  }
}

}  // namespace copyplan
