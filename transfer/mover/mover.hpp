#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <mutex>

#include "transfer/mover/completion.hpp"
#include "transfer/mover/plan_cache.hpp"
#include "transfer/mover/registration_gate.hpp"

namespace copyplan {

// A payload that has been checked, with where it is to go.
struct Copy {
  Direction direction = Direction::h2d;  // Never roundtrip.
  Payload payload;
  Footprint footprint;
  Stream stream;
  bool deferred = false;  // The stream carries it out, while the caller goes on.
};

struct Decision {
  CopyPlan plan;
  // Set if the copy is left to the vendor's plain call; to `none` if that is simply the best.
  std::optional<Fallback> declined;
};

// Carries out plans on one device: it decides on each copy, executes it, and observes how it went. Any number
// of threads may call it at once; a forked child may not. Calls throw Exception, and leave the thread's
// current CUDA context as it was. A `stream` is a CUstream or a cl_command_queue, and every copy is ordered
// after the work already in it.
class DeviceMover {
 public:
  using Observer = std::function<void(const CopyReport&)>;

  // The observer hears of each blocking copy, on the thread that made it.
  explicit DeviceMover(std::shared_ptr<Backend> backend, Observer observer = {});

  const Device& device() const { return backend_.device(); }

  // Plans from this profile from now on. Null means none.
  void follow(std::shared_ptr<const ServedProfile> served);

  // Sets up the ring and its threads now, not once they would have paid for themselves.
  void prepare();

  // On return the host memory may be reused or, after a download, read; later work in the stream sees an
  // upload.
  CopyOutcome move(Direction direction, const Payload& payload, void* stream);

  // Later work in the stream runs after the copy. The host memory is in use until the completion is done.
  std::unique_ptr<Completion> start(Direction direction, const Payload& payload, void* stream);

  // As planned for `reuse` transfers: ordinary or pinned. Never write-combined, which a CPU can barely read.
  std::unique_ptr<HostBuffer> allocate(Bytes size, Direction direction, std::uint64_t reuse);
  // By whichever allocator is faster at this size.
  std::unique_ptr<HostBuffer> allocate_pinned(Bytes size);
  std::unique_ptr<HostBuffer> register_memory(std::byte* data, Bytes size);

  std::string last_pinning_error() const { return state_->engines.last_failure(); }

 private:
  Copy checked(Direction direction, const Payload& given, void* stream, std::vector<CopyPiece>& storage);

  // In decide.cpp. It never waits, and declines whatever it cannot tell.
  Decision decide(const Copy& copy) const noexcept;
  Decision plan_for(const Copy& copy, const PlanCache* plans) const;
  CopyPlan partly_pinned_plan(const Payload& payload) const;

  // In execute.cpp. What is not to be had after all costs speed, not the copy.
  Completion execute(const Copy& copy, const Decision& decision, Seconds* took = nullptr);
  Completion enqueue(const Copy& copy, const Decision& decision);
  CopyOutcome run_declined(const Copy& copy, const Decision& decision);
  CopyOutcome run_planned(const Copy& copy, const CopyPlan& plan);
  Fallback run_registered(const Route& route, const CopyBlock& block);
  bool equip(StagingEngine& engine);

  void require_may_pin(Bytes size) const;
  std::shared_ptr<const PlanCache> current_plans() const;

  std::shared_ptr<MoverState> state_;
  Backend& backend_;
  Observer observer_;
  RegistrationGate& gate_ = RegistrationGate::instance();
  int threads_;
  mutable std::mutex mutex_;
  std::shared_ptr<const PlanCache> plans_;
  // The plans' thresholds, to be read without the lock.
  std::atomic<Bytes> plain_uploads_below_{0};
  std::atomic<Bytes> plain_downloads_below_{0};
};

}  // namespace copyplan
