// The engine's uploads that do not wait for their stream.
#include "transfer/staging/engine.hpp"

namespace copyplan {

// CUDA waits by itself when the ring is released.
StagingEngine::~StagingEngine() {
  if (!traits(backend_.device().api).unpinning_waits) queued_.await();
}

void StagingEngine::fill_queued(const ChunkSource& host, std::byte* place, const Choice& choice,
                                bool in_burst) {
  // Beyond this, starting a job is a small part of the copy, and its small chunks even out slow helpers.
  constexpr Bytes most_in_shares = 2 * MiB;
  const bool in_shares = in_burst && host.size() <= most_in_shares && host.contiguous_memory() != nullptr;
  if (in_shares && (burst_->has_helpers() || host.size() < least_to_reroute)) {
    burst_->copy(threads_, place, host.contiguous_memory(), host.size(), choice);
  } else {
    fill_or_drain(Direction::h2d, host, place, choice, true);
  }
  if (in_shares) rally_helpers(choice);
}

// CUDA's driver buffers far less than a ring holds, so its call would wait for the same stream too. Any other
// wait gets only the time that a link needs.
std::optional<Bytes> StagingEngine::await_room(Stream stream, Bytes size, bool must_queue) {
  using namespace std::chrono_literals;
  if (size > ring_->size() || (room_is_held_ && !must_queue)) return {};
  const bool driver_would_wait =
      backend_.device().api == Api::cuda && queued_.oldest_is_in(backend_.identity_of(stream));
  const auto deadline = SteadyClock::now() + (driver_would_wait ? 20ms : 500us);
  for (Backoff backoff{1ms}; must_queue || SteadyClock::now() < deadline; backoff.pause()) {
    if (const auto at = queued_.find_room(size, ring_->size())) return at;
  }
  return {};
}

std::optional<Seconds> StagingEngine::queue_upload(Stream stream, const ChunkSource& host,
                                                   const Choice& choice, Queueing how,
                                                   FunctionRef<void(std::byte*)> enqueue) {
  await_tail();
  Seconds waited{};
  std::optional<Bytes> at = queued_.find_room(host.size(), ring_->size());
  if (!at) {
    const auto start = SteadyClock::now();
    at = await_room(stream, host.size(), how.must_queue);
    waited = SteadyClock::now() - start;
  }
  room_is_held_ = !at;
  if (!at) return {};
  std::byte* const place = ring_->data() + *at;
  fill_queued(host, place, choice, how.in_burst);
  enqueue(place);
  note_queued(stream, *at, host.size());
  return waited;
}

void StagingEngine::queue_tail(Stream stream, Bytes size, const Choice& choice) {
  if (!upload_has_begun_) fences_.front()->wait();
  note_queued(stream, 0, std::min<Bytes>(size, upload_layout(size, choice, false).ring.size()));
}

void StagingEngine::note_queued(Stream stream, Bytes begin, Bytes size) {
  try {
    queued_.add(backend_, stream, begin, size);
  } catch (const std::exception&) {
    backend_.finish(stream, Wait::spin);  // Nothing else would tell when that part of the ring is free.
  }
}

bool StagingEngine::has_queued_uploads(Seconds patience) {
  if (queued_.are_done()) return queue_is_held_ = false;
  if (queue_is_held_ || patience <= Seconds{}) return true;
  for (const auto start = SteadyClock::now(); SteadyClock::now() - start < patience;) {
    if (queued_.are_done()) return false;
  }
  return queue_is_held_ = true;
}

}  // namespace copyplan
