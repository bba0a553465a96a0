#pragma once

#include <deque>
#include <optional>
#include <vector>

#include "base/error.hpp"
#include "planner/model/staging_rules.hpp"
#include "transfer/backend.hpp"
#include "transfer/host/pages.hpp"

namespace copyplan {

// The parts of a ring that uploads still have to be sent from. Their streams may be held for any time, so
// only `await` waits.
class QueuedUploads {
 public:
  // In OpenCL, one command may fail while all others go on.
  explicit QueuedUploads(bool failures_end_commands) : failures_end_commands_{failures_end_commands} {}

  // Where `size` bytes are free, behind the newest upload. It keeps to the ring's start while that is enough,
  // so that the shared cache holds all that is in use, and asks the driver only when it runs out of room.
  std::optional<Bytes> find_room(Bytes size, Bytes ring_bytes) {
    const Bytes enough = std::max(most_demoted / 2, 2 * size);
    if (!parts_.empty() && next() + size <= (has_wrapped() ? oldest() : std::min(ring_bytes, enough)))
      return next();
    if (are_done()) return size <= ring_bytes ? std::optional<Bytes>{0} : std::nullopt;
    if (!has_wrapped() && next() + size > enough && size <= oldest()) return 0;
    if (next() + size <= (has_wrapped() ? oldest() : ring_bytes)) return next();
    return !has_wrapped() && size <= oldest() ? std::optional<Bytes>{0} : std::nullopt;
  }

  // The upload has just been put into the stream. Small ones in a row share a fence, which is moved along.
  void add(Backend& backend, Stream stream, Bytes begin, Bytes size) {
    const std::uint64_t identity = backend.identity_of(stream);
    if (Part* const last = parts_.empty() ? nullptr : &parts_.back();
        last && last->stream == identity && begin == next() && begin - last->begin < MiB) {
      backend.mark(stream, *last->sent);
      last->end = begin + size;
      return;
    }
    if (spare_.empty()) spare_.push_back(backend.make_fence());
    backend.mark(stream, *spare_.back());
    parts_.push_back({begin, begin + size, identity, std::move(spare_.back())});
    spare_.pop_back();
  }

  bool are_done() {
    for (; !parts_.empty() && is_over(parts_.front()); parts_.pop_front())
      spare_.push_back(std::move(parts_.front().sent));
    return parts_.empty();
  }

  // It asks no driver, so it may be true although all have been sent.
  bool may_have_any() const { return !parts_.empty(); }

  bool oldest_is_in(std::uint64_t stream) const { return parts_.front().stream == stream; }

  void await() {
    for (const Part& part : parts_) is_over(part, true);
  }

 private:
  struct Part {
    Bytes begin;
    Bytes end;
    std::uint64_t stream;
    std::unique_ptr<Fence> sent;
  };

  bool is_over(const Part& part, bool wait = false) const {
    try {
      if (wait) part.sent->wait();
      return wait || part.sent->reached();
    } catch (const Exception&) {
      if (!failures_end_commands_) throw;
      return true;
    }
  }

  Bytes next() const { return round_up(parts_.back().end, 4 * KiB); }
  Bytes oldest() const { return parts_.front().begin; }
  bool has_wrapped() const { return parts_.back().begin < oldest(); }

  bool failures_end_commands_;
  std::deque<Part> parts_;
  std::vector<std::unique_ptr<Fence>> spare_;
};

}  // namespace copyplan
