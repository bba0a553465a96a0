#pragma once

#include <atomic>
#include <bit>
#include <functional>
#include <map>
#include <memory>
#include <mutex>

#include "transfer/host/pages.hpp"
#include "transfer/mover/array_layout.hpp"
#include "transfer/mover/completion.hpp"
#include "transfer/mover/freed_buffers.hpp"
#include "transfer/mover/kernel_loader.hpp"
#include "transfer/mover/packing_buffers.hpp"
#include "transfer/mover/payload_checks.hpp"
#include "transfer/mover/pinned_slots.hpp"
#include "transfer/mover/registration_gate.hpp"
#include "transfer/mover/speed_monitor.hpp"
#include "transfer/strategies/strategies.hpp"

namespace copyplan {

struct FileCopy;

// The call of a program that the mover stands in for.
struct ProgramCall {
  FunctionRef<void()> make;  // Takes the place of the vendor's plain call.
  // Takes the place of the wait for earlier work, and keeps other threads out of the stream. If it fails,
  // only `make` may follow.
  FunctionRef<bool()> take_turn;
  bool copies_in_call = true;  // Else its time says nothing of the copy's.
  // It is an upload that may return at any time once it has read its source. Then `take_turn` need not wait
  // for those that the mover has queued itself.
  bool is_asynchronous = false;
  Seconds gap = Seconds::max();  // As UploadGaps gives it.
};

// A payload that has been checked, with where it is to go.
struct Copy {
  Direction direction = Direction::h2d;  // Never roundtrip.
  Payload payload;
  Footprint footprint;
  Stream stream;
  bool deferred = false;  // The stream carries it out, while the caller goes on.
  bool nowait = false;    // The source is read at the call, and the stream sends it later.
  bool atomic = false;    // See Access.
  bool in_job = false;    // It is a block of a job, whose stream has been waited for.
  const ProgramCall* program = nullptr;
  bool of_blocks = false;  // It stands for a job of separate blocks, which no payload can describe.

  CopyShape shape() const { return shape_of(payload, footprint.bytes); }
};

// Copies that are judged together: a direction, a shape, a kind of memory, untouched or not, atomic or not,
// and an octave.
using MonitorKey = std::tuple<Direction, std::size_t, Allocation, bool, bool, int>;

// Only a download's target is asked, and only where the question costs little beside the copy.
inline bool is_fresh(Direction direction, const CopyBlock& block) {
  return direction == Direction::d2h && block.size >= least_size_to_inspect &&
         looks_untouched({block.host, block.size});
}

// The plan's best as this engine will run it now, which is what an outcome names.
inline Choice choice_on(StagingEngine& engine, const CopyPlan& plan) {
  Choice choice = engine.threads().burst_goes_on() && plan.in_burst.strategy == plan.best.strategy
                      ? plan.in_burst
                      : plan.best;
  if (choice.strategy == pageable_staged) choice.chunk_bytes = engine.chunk_bytes_for(choice);
  return choice;
}

struct Decision {
  CopyPlan plan;
  // Set if the copy is left to the vendor's plain call; to `none` if that is simply the best.
  std::optional<Fallback> declined;
  std::optional<MonitorKey> monitor;  // Set if the copy is to be timed.
  bool is_small =
      false;  // It is too quick to be worth timing, and needs nothing that a busy host could withhold.
  bool samples_plain = false;              // Nothing is known yet of the plain call.
  Bytes audited_bytes = 0;                 // The plain call is timed on so many, for a report.
  Fallback lacks_kernel = Fallback::none;  // Why the plan is only the best that needs none.
};

// Carries out plans on one device: it asks the planner about each copy, executes the answer, and observes how
// it went. Any number of threads may call it at once; a forked child may not. Calls throw Exception, and
// leave the thread's current CUDA context as it was. A `stream` is a CUstream or a cl_command_queue, and
// every copy is ordered after the work already in it.
class DeviceMover {
 public:
  using Observer = std::function<void(const CopyReport&)>;

  // The observer hears of each blocking copy, on the thread that made it.
  explicit DeviceMover(std::shared_ptr<Backend> backend, Observer observer = {}, MoverOptions options = {});

  const Device& device() const { return backend_.device(); }

  // Plans from this profile from now on. With none, large copies are staged on trial.
  void follow(std::shared_ptr<const ServedProfile> served);

  // A block below this size is left to the plain call.
  Bytes plain_below(Direction direction) const {
    return small_sizes(direction).below.load(std::memory_order_relaxed);
  }
  // What it asks the planner about a block.
  PlanRequest request_for(Direction direction, Memory memory) const {
    return current_plans()->request_for(direction, memory);
  }
  // How many threads it may use.
  int threads() const { return current_plans()->threads(); }
  // Whether its options or a lack of CPUs may be what keeps it from staging.
  bool is_limited() const { return options_.goal == Goal::cpu || threads() < 3; }

  // Sets up the ring, its threads and the kernels now, not once they would have paid for themselves.
  void prepare();

  // On return the host memory may be reused or, after a download, read; later work in the stream sees an
  // upload, whose end may still be on its way.
  CopyOutcome move(Direction direction, const Payload& payload, void* stream, Access access = Access::shared);
  // For a program, whose `take_turn` keeps other threads out.
  CopyOutcome move(Direction direction, const Payload& payload, void* stream, const ProgramCall* program);

  // In nowait.cpp. The source is read at the call. If the upload fits in the ring, it is one operation of the
  // stream, and the call waits neither for it nor for earlier work.
  CopyOutcome upload_nowait(const CopyBlock& block, void* stream, Access access = Access::shared);
  // The same, but what does not fit is left to the program's call. Pieces need the API's batched copy.
  CopyOutcome upload_nowait(const Payload& payload, void* stream, const ProgramCall& program);

  // Separate blocks as one job. On return the stream has drained. The outcome is that of most of the bytes.
  CopyOutcome move_blocks(Direction direction, std::span<const CopyBlock> given, void* handle,
                          Access access = Access::shared);

  // In arrays.cpp. It returns as `move` does, and the whole array is one operation. It must not be empty.
  CopyOutcome move_array(Direction direction, const ArrayLayout& given, void* stream,
                         Access access = Access::shared);

  // Later work in the stream runs after the copy. The host memory is in use until the completion is done.
  std::unique_ptr<Completion> start(Direction direction, const Payload& payload, void* stream,
                                    Access access = Access::shared);

  // Between an open file and the device, in files.cpp. On return the stream has drained.
  CopyOutcome move_file(const FileCopy& copy, Access access = Access::shared);

  // As planned for `reuse` transfers: pageable or pinned. Never write-combined, which a CPU can barely read.
  std::unique_ptr<HostBuffer> allocate(Bytes size, Direction direction, std::uint64_t reuse);
  // By whichever allocator is faster at this size.
  std::unique_ptr<HostBuffer> allocate_pinned(Bytes size);
  std::unique_ptr<HostBuffer> register_memory(std::byte* data, Bytes size);

  std::string last_pinning_error() const { return state_->engines.last_failure(); }

 private:
  // Without a profile, the first copy of at least this size times the plain call on a small part of itself.
  static constexpr Bytes least_to_sample = 32 * MiB;
  static constexpr Bytes sample_bytes = 2 * MiB;

  // From the planner, to be read without the lock.
  struct SmallSizes {
    std::atomic<Bytes> below{0};
    std::atomic<Bytes> slots_from{0};
    std::atomic<Bytes> slots_below{0};
  };
  const SmallSizes& small_sizes(Direction direction) const {
    return small_sizes_[static_cast<int>(direction)];
  }

  Copy checked(Direction direction, const Payload& given, void* stream, std::vector<CopyPiece>& storage);

  // In decide.cpp. It never waits, and declines whatever it cannot tell.
  Decision decide(const Copy& copy) noexcept;
  Decision decide_block(const Copy& copy, const CopyBlock& block, const CopyPlanner& plans);
  Decision decide_shape(const Copy& copy, const CopyPlanner& plans);
  Decision without_kernel(CopyPlan plan, Fallback reason);
  std::optional<Pinning> lasting_pinning_of(const Copy& copy) const;
  std::atomic<int>* untimed_plain_copies(const Copy& copy);
  Decision watched(const Copy& copy, const CopyPlan& plan);
  void observe(const Decision& decision, CopyReport report);
  Seconds expected_plain(const Decision& decision) const;

  // In execute.cpp. What is not to be had after all costs speed, not the copy.
  Completion execute(const Copy& copy, const Decision& decision);
  Completion enqueue(const Copy& copy, const Decision& decision);
  std::optional<Choice> continue_burst(const Copy& copy, const Decision& decision);
  CopyOutcome run_small(const Copy& copy, const CopyPlan& plan);
  CopyOutcome run_in_slot(const Copy& copy, const CopyPlan& plan);
  bool run_plainly(const Copy& copy, const Choice& plain);
  double sample_plain(const Copy& copy, const Decision& decision, Bytes size = sample_bytes);
  CopyOutcome run_planned(const Copy& copy, const CopyPlan& plan, Seconds& start);
  CopyOutcome run_on_engine(StagingEngine& engine, const Copy& copy, const CopyPlan& plan, Seconds& start);
  void run_through_host(const Copy& copy, const Choice& plain);
  void sample_unseen(Copy copy, const Decision& decision);
  Fallback run_registered(const Route& route, const CopyBlock& block);

  // In nowait.cpp.
  CopyOutcome queue_or(Copy copy, const ProgramCall& plain);
  CopyOutcome queue_upload(const Copy& copy, const CopyPlan& plan, Seconds& start);
  CopyOutcome queue_in(StagingEngine& engine, const Copy& copy, const CopyPlan& plan, Seconds& start);
  std::optional<Choice> queue_behind_own(const Copy& copy, const Decision& decision);

  // In arrays.cpp.
  void reorder(const ArrayLayout& layout, Direction direction, std::byte* in_place_of_device) const;
  CopyOutcome move_rectangle(Direction direction, const ArrayLayout& layout, void* stream, Access access);
  CopyOutcome with_packed_host(Direction direction, const ArrayLayout& layout, void* stream,
                               FunctionRef<CopyOutcome(const ArrayLayout&)> copy);
  CopyOutcome move_by_kernel(Direction direction, const ArrayLayout& given, void* handle);

  // In blocks.cpp.
  CopyOutcome run_job(Direction direction, std::span<const CopyBlock> blocks, Stream stream, Access access,
                      const CopyPlan& plan);
  CopyOutcome run_in_ring(Direction direction, std::span<const CopyBlock> blocks, Stream stream,
                          Access access, const CopyPlan& plan, Seconds& start);
  bool readies_kernel(StagingEngine& engine, Direction direction, std::span<const CopyBlock> blocks);
  void run_each(Direction direction, std::span<const CopyBlock> blocks, Stream stream, Access access);

  // Where unpinning waits, no mover registers memory for one copy, so there is nothing to keep clear of.
  RegistrationGate::Pass enter_gate(std::span<const std::byte> memory) {
    return registers_to_copy_ ? gate_.enter(memory) : RegistrationGate::Pass{};
  }
  static Seconds seconds_now() { return SteadyClock::now().time_since_epoch(); }
  std::unique_ptr<HostBuffer> pinned_buffer(const CopyPlanner& plans, Bytes size);
  void require_may_pin(Bytes size) const;
  std::shared_ptr<const CopyPlanner> current_plans() const;

  std::shared_ptr<MoverState> state_;
  Backend& backend_;
  Observer observer_;
  MoverOptions options_;
  PinnedSlots slots_;
  bool registers_to_copy_ = !traits(device().api).unpinning_waits;
  RegistrationGate& gate_ = RegistrationGate::instance();
  KernelLoader kernels_{backend_};
  PackingBuffers packing_buffers_{backend_};
  FreedBuffers buffers_{device()};
  int threads_;
  mutable std::mutex mutex_;
  std::shared_ptr<const CopyPlanner> plans_;
  std::map<MonitorKey, SpeedMonitor> monitors_;
  std::array<std::atomic<int>, std::bit_width(MiB)> untimed_uploads_{};
  std::array<std::atomic<int>, std::bit_width(MiB)> untimed_downloads_{};
  std::atomic<int> small_buffers_{0};
  std::atomic<bool> has_profile_{false};
  std::array<SmallSizes, both_directions.size()> small_sizes_;
};

}  // namespace copyplan
