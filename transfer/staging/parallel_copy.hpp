#pragma once

#include "base/function_ref.hpp"
#include "transfer/staging/chunk_queue.hpp"

namespace copyplan {

// A queue of chunks and the helpers at work on it, as their caller sees them. It sees to it that a helper
// which loses its core does not hold up the copy.
class ParallelCopy {
 public:
  struct Threads {
    int count = 1;           // With the caller's own.
    bool share_cpu = false;  // The device works on the same cores, so a thread that waits gives up its own.
    bool stay_awake = true;  // After a job that is part of a burst.
  };

  // The first `allowed` chunks may be copied at once.
  ParallelCopy(ThreadPool& pool, const ChunkSource& source, const ChunkLayout& layout, Threads threads,
               Bytes allowed);
  ParallelCopy(const ParallelCopy&) = delete;
  ParallelCopy& operator=(const ParallelCopy&) = delete;
  // After this, no helper touches the source or the ring.
  ~ParallelCopy();

  // As in ChunkQueue.
  void allow(Bytes end) { queue_->allow(end); }
  bool all_touched() const { return queue_->all_touched(); }
  Bytes copied();

  // For the caller's spare moments: it must keep calling this until all is copied.
  void help_or_wait();
  // If all chunks are allowed.
  void finish();

 private:
  void check_on_helpers(SteadyClock::time_point now);

  ThreadPool& pool_;
  std::shared_ptr<ChunkQueue> queue_;
  Bytes chunks_;
  bool alone_;
  Backoff backoff_;
  Bytes copied_ = 0;
  Bytes taken_by_helpers_ = 0;
  bool had_work_ = false;  // At the last check.
  bool helpers_absent_ = false;
  SteadyClock::duration longest_chunk_;
  SteadyClock::time_point next_check_;
  SteadyClock::time_point last_progress_;
};

// Calls `work` with the number of each of `count` items, on up to `threads` threads. An item should take
// about as long as copying a huge page.
void for_each_in_parallel(Bytes count, ThreadPool& pool, int threads, FunctionRef<void(Bytes)> work);

}  // namespace copyplan
