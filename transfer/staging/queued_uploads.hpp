#pragma once

#include <deque>
#include <optional>
#include <vector>

#include "transfer/backend.hpp"
#include "transfer/host/pages.hpp"

namespace copyplan {

// The parts of a ring that uploads still have to be sent from. Their streams may be held for any time, so
// nothing here waits.
class QueuedUploads {
 public:
  // Where `size` bytes are free, behind the newest upload.
  std::optional<Bytes> find_room(Bytes size, Bytes ring_bytes) {
    if (are_done()) return size <= ring_bytes ? std::optional<Bytes>{0} : std::nullopt;
    const Bytes next = round_up(queued_.back().end, 4 * KiB);
    const Bytes oldest = queued_.front().begin;
    const bool has_wrapped = queued_.back().begin < oldest;
    if (next + size <= (has_wrapped ? oldest : ring_bytes)) return next;
    return !has_wrapped && size <= oldest ? std::optional<Bytes>{0} : std::nullopt;
  }

  // The upload has just been put into the stream.
  void add(Backend& backend, Stream stream, Bytes begin, Bytes size) {
    if (spare_.empty()) spare_.push_back(backend.make_fence());
    backend.mark(stream, *spare_.back());
    queued_.push_back({begin, begin + size, std::move(spare_.back())});
    spare_.pop_back();
  }

  bool are_done() {
    for (; !queued_.empty() && queued_.front().sent->reached(); queued_.pop_front())
      spare_.push_back(std::move(queued_.front().sent));
    return queued_.empty();
  }

 private:
  struct Upload {
    Bytes begin;
    Bytes end;
    std::unique_ptr<Fence> sent;
  };

  std::deque<Upload> queued_;
  std::vector<std::unique_ptr<Fence>> spare_;
};

}  // namespace copyplan
