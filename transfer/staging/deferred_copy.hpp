#pragma once

#include <optional>

#include "transfer/staging/engine.hpp"

namespace copyplan {

// A staged copy that is put into the stream whole, so that the caller can go on. Steps in the stream start
// and join the threads on one half of the ring while the device copies the other half.
//
// No step calls the driver. A thread that did so while the stream waited for it would deadlock with any call
// that synchronises the device under the driver's lock, such as cudaFree or a kernel's first launch.
class DeferredCopy {
 public:
  DeferredCopy(StagingEngine& engine, Direction direction, const CopyBlock& block, const Choice& choice);
  DeferredCopy(const DeferredCopy&) = delete;
  DeferredCopy& operator=(const DeferredCopy&) = delete;
  // The stream must have passed all that enqueue put into it, or have failed.
  ~DeferredCopy() { join(); }

  void enqueue(Stream stream);

 private:
  CopyBlock ring_block(Bytes batch) const;
  void start(Bytes batch);
  void join();

  StagingEngine& engine_;
  Direction direction_;
  CopyBlock block_;
  Choice choice_;
  HostSide host_;
  Bytes batch_bytes_;
  Bytes batches_;
  std::optional<ParallelCopy> cpu_;
};

}  // namespace copyplan
