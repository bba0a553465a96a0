#include "transfer/staging/parallel_copy.hpp"

#include <utility>

#include "transfer/host/pages.hpp"

namespace copyplan {
namespace {

using namespace std::chrono_literals;

// A running helper shows progress every 3 to 10 µs, page faults included.
constexpr SteadyClock::duration check_period = 40us;

// Longer than a slow link takes for a batch. The caller spins for longer still, as the vendor's call does.
constexpr SteadyClock::duration helpers_spin = 200us;
constexpr SteadyClock::duration caller_spins = 2ms;

// With this many helpers, the caller's copying gains less than the link loses while nobody feeds it.
constexpr int enough_helpers = 5;

}  // namespace

ParallelCopy::ParallelCopy(ThreadPool& pool, const ChunkSource& source, const ChunkLayout& layout,
                           Threads threads, Bytes allowed)
    : pool_{pool},
      queue_{std::make_shared<ChunkQueue>(source, layout, threads.share_cpu ? 2us : helpers_spin)},
      chunks_{layout.chunks},
      alone_{threads.count <= 1 || layout.chunks <= 1},
      backoff_{threads.share_cpu ? 2us : caller_spins},
      // A nanosecond a byte, and the time to clear a huge page.
      longest_chunk_{std::chrono::nanoseconds{layout.chunk_bytes} +
                     (layout.untouched.empty() ? 100us : 1ms)} {
  // A helper that waits for a disk has not lost its core, and would gain nothing from the caller's.
  if (source.waits_for_disk()) longest_chunk_ = SteadyClock::duration::max();
  queue_->allow(allowed);
  if (alone_) return;
  pool_.start(queue_, static_cast<int>(std::min<Bytes>(threads.count, chunks_)) - 1, threads.stay_awake);
  last_progress_ = SteadyClock::now();
  next_check_ = last_progress_ + check_period;
}

ParallelCopy::~ParallelCopy() {
  if (copied_ < chunks_) queue_->close();
  for (Backoff backoff{check_period / 4}; !queue_->at_rest(); backoff.pause()) {
    if (backoff.spin_is_over()) pool_.pull_holders();
  }
  pool_.end();
}

Bytes ParallelCopy::copied() {
  const Bytes before = std::exchange(copied_, queue_->copied());
  if (copied_ != before) backoff_.reset();
  return copied_;
}

void ParallelCopy::help_or_wait() {
  const auto now = SteadyClock::now();
  if (!alone_ && now >= next_check_) return check_on_helpers(now);
  if ((helpers_absent_ || queue_->helpers() < enough_helpers) && queue_->step()) return;
  backoff_.pause(now);
}

void ParallelCopy::check_on_helpers(SteadyClock::time_point now) {
  pool_.rebalance();
  const Bytes taken = queue_->taken_by_helpers();
  const bool none_taken = std::exchange(taken_by_helpers_, taken) == taken;
  helpers_absent_ = std::exchange(had_work_, queue_->has_work()) && none_taken;
  next_check_ = now + check_period;
  if (queue_->take_over_stalled() || !none_taken) {
    last_progress_ = now;
  } else if (now - last_progress_ > longest_chunk_ && queue_->has_holders()) {
    // What cannot be taken over is finished on the caller's core.
    pool_.pull_holders();
    std::this_thread::yield();
  }
}

void ParallelCopy::finish() {
  // With no link to feed, the caller copies like any other.
  while (queue_->step()) {
  }
  while (copied() < chunks_) help_or_wait();
}

void for_each_in_parallel(Bytes count, ThreadPool& pool, int threads, FunctionRef<void(Bytes)> work) {
  // To the queue, each item is a huge page's worth of bytes, which tells it how long a helper may take.
  struct Items final : ChunkSource {
    Items(Bytes count, FunctionRef<void(Bytes)> work) : count{count}, work{work} {}
    Bytes size() const override { return count * huge_page_bytes; }
    void exchange(Direction /*direction*/, Bytes offset, std::span<std::byte> slot,
                  Routine /*routine*/) const override {
      for (Bytes at = offset; at < offset + slot.size(); at += huge_page_bytes) work(at / huge_page_bytes);
    }
    Bytes count;
    FunctionRef<void(Bytes)> work;
  } const items{count, work};
  if (count == 0) return;
  const Bytes chunk_bytes = divide_up(count, ChunkLayout::max_slots) * huge_page_bytes;
  // No slot is read or written, so any address will do for the ring.
  std::byte nowhere{};
  const ChunkLayout layout{
      Direction::h2d, 0, items.size(), {&nowhere, round_up(items.size(), chunk_bytes)}, chunk_bytes};
  ParallelCopy{pool, items, layout, {.count = threads, .share_cpu = true, .stay_awake = false}, layout.chunks}
      .finish();
}

}  // namespace copyplan
