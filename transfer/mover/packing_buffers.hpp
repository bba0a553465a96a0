#pragma once

#include <mutex>
#include <vector>

#include "transfer/backend.hpp"

namespace copyplan {

// Private device memory for the packed copies of strided arrays. Small buffers are kept, because allocating
// one takes far longer than the copy that it serves.
class PackingBuffers {
 public:
  // Dropping it frees the memory once the stream's work is done with it.
  struct Lease {
    DeviceMemory memory;
    bool is_kept = false;
  };

  explicit PackingBuffers(Backend& backend) : backend_{backend} {}

  // Throws if the device is full.
  Lease take(Stream stream, Bytes size) {
    if (size > kept_bytes) {
      const DeviceMemory transient = backend_.allocate_transient(stream, size);
      return {transient ? transient : backend_.allocate_device(size)};
    }
    std::unique_lock lock{mutex_};
    if (kept_.empty()) {
      lock.unlock();
      return {backend_.allocate_device(kept_bytes), true};
    }
    Lease lease{std::move(kept_.back()), true};
    kept_.pop_back();
    return lease;
  }

  // It waits for the stream, which is also when CUDA takes transient memory back.
  void give_back(Stream stream, Lease lease) {
    if (!lease.is_kept) lease.memory.reset();
    backend_.finish(stream, Wait::spin);
    const std::lock_guard lock{mutex_};
    if (lease.is_kept) kept_.push_back(std::move(lease.memory));
  }

 private:
  static constexpr Bytes kept_bytes = 2 * MiB;

  Backend& backend_;
  std::mutex mutex_;
  std::vector<DeviceMemory> kept_;
};

}  // namespace copyplan
