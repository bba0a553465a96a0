#pragma once

#include <condition_variable>
#include <mutex>

#include "base/error.hpp"
#include "transfer/backend.hpp"
#include "transfer/staging/backoff.hpp"

namespace copyplan {

// One operation of a stream that lasts while a copy is made in another stream, so that no other thread's
// work can land between the copy's parts.
//
// The copy may come to wait for the held stream: the two may share a hardware queue, or another thread
// may synchronise the device under the driver's lock. So a hold that sees no progress lapses, and the copy
// has then failed.
class StreamHold {
 public:
  // The default `patience` is far longer than a thread is kept from its core.
  StreamHold(Backend& backend, Stream stream, Fence& end,
             std::chrono::milliseconds patience = std::chrono::milliseconds{100})
      : end_{end} {
    backend.call(stream, [state = state_, patience] { state->hold(patience / State::period); });
    backend.mark(stream, end);
  }
  StreamHold(const StreamHold&) = delete;
  StreamHold& operator=(const StreamHold&) = delete;
  ~StreamHold() { state_->release(); }

  // Throws if the stream has failed.
  bool has_begun() { return state_->begun || (end_.reached() && state_->begun); }

  // These two throw if it has lapsed.
  void note_progress() {
    ++state_->progress;
    if (state_->lapsed) throw Exception{Failure::failed, "the copy stalled while its stream was held"};
  }
  void release() {
    state_->release();
    note_progress();
  }

 private:
  struct State {
    static constexpr std::chrono::milliseconds period{10};

    void hold(std::int64_t most_idle_periods) {
      std::unique_lock lock{mutex};
      begun = true;
      for (int idle = 0; idle < most_idle_periods;) {
        const std::uint64_t seen = progress;
        if (changed.wait_for(lock, period, [&] { return released; })) return;
        idle = progress == seen ? idle + 1 : 0;
      }
      lapsed = true;
    }
    void release() {
      const std::lock_guard lock{mutex};
      released = true;
      changed.notify_one();
    }

    std::mutex mutex;
    std::condition_variable changed;
    bool released = false;
    std::atomic<bool> begun{false};
    std::atomic<bool> lapsed{false};
    std::atomic<std::uint64_t> progress{0};
  };

  std::shared_ptr<State> state_ = std::make_shared<State>();
  Fence& end_;
};

}  // namespace copyplan
