#include <fmt/core.h>

#include <atomic>

#include "base/error.hpp"
#include "transfer/cuda/api.hpp"
#include "transfer/host/allocation.hpp"
#include "transfer/mover/plan_cache.hpp"
#include "transfer/mover/registration_gate.hpp"
#include "transfer/mover/stream_ticket.hpp"
#include "transfer/opencl/api.hpp"
#include "transfer/strategies/strategies.hpp"

namespace copyplan {
namespace {

// For partly pinned memory, which only the CPU can copy in one go. It is rare, so this is not tuned.
constexpr Bytes untuned_chunk_bytes = 256 * KiB;
CopyPlan staging_plan(const Payload& payload, int threads) {
  const Transfer transfer = std::holds_alternative<CopyBlock>(payload) ? Transfer::staged : Transfer::packed;
  return {{{Allocation::pageable, transfer}, threads, untuned_chunk_bytes},
          plain_choice(payload, Pinning::none),
          Seconds{10}};
}

// Packing then needs a kernel to put the bytes in their places.
bool has_device_gaps(const Payload& payload) {
  const auto* rows = std::get_if<CopyRows>(&payload);
  return rows ? rows->device_pitch != rows->width : std::holds_alternative<CopyPieces>(payload);
}

// A plan goes by the count of pieces, which the empty ones would falsify.
CopyPieces without_empty(const CopyPieces& pieces, std::vector<CopyPiece>& storage) {
  storage.assign(pieces.list.begin(), pieces.list.end());
  std::erase_if(storage, is_empty);
  return {pieces.device_memory, storage};
}

class PlannedMover final : public DeviceMover {
 public:
  explicit PlannedMover(std::shared_ptr<Backend> backend)
      : state_{std::make_shared<MoverState>(std::move(backend))},
        backend_{*state_->backend},
        threads_{Topology{}.threads_near(backend_.device().numa_node)} {
    state_->engines.limit({});
  }

  const Device& device() const override { return backend_.device(); }

  void follow(std::shared_ptr<const ServedProfile> served) override {
    const Policy policy = served ? served->policy : Policy{};
    state_->engines.limit(policy);
    const int threads = std::min(threads_, policy.max_threads.value_or(threads_));
    auto plans = served ? std::make_shared<const PlanCache>(std::move(served), threads) : nullptr;
    const std::lock_guard lock{mutex_};
    for (const Direction direction : {Direction::h2d, Direction::d2h}) {
      plain_below(direction) = plans ? plans->plain_below(direction) : 0;
    }
    plans_.swap(plans);
  }

  void prepare() override {
    const DeviceScope scope{backend_};
    state_->engines.prepare();
  }

  CopyOutcome move(Direction direction, const Payload& given, void* stream) override {
    const Footprint footprint = measure_payload(given);
    if (footprint.bytes == 0) return {};
    std::vector<CopyPiece> storage;
    const Payload payload =
        footprint.has_empty_pieces ? without_empty(std::get<CopyPieces>(given), storage) : given;
    const DeviceScope scope{backend_};
    backend_.require_room(footprint.device_end);
    const auto block = as_block(payload);

    // The plain call suits pinned memory too, so a small copy is spared all questions about its memory.
    const bool small = block && block->size < plain_below(direction);
    if (small && try_plainly(direction, *block, {stream})) return {};
    const auto plans = current_plans();
    if (block && !plans && try_plainly(direction, *block, {stream})) return {{}, Fallback::no_profile};
    return move_as_planned(plans.get(), direction, block ? Payload{*block} : payload, footprint, {stream});
  }

  std::unique_ptr<Completion> start(Direction direction, const CopyBlock& block, void* handle) override {
    const Footprint footprint = measure_payload(block);
    const Stream stream{handle};
    const DeviceScope scope{backend_};
    backend_.require_waitable(stream);
    if (footprint.bytes == 0) {
      return std::make_unique<StreamCompletion>(state_, EnginePool::Lease{}, CopyOutcome{}, direction, block,
                                                stream);
    }
    backend_.require_room(footprint.device_end);

    const auto pass = gate_.enter(footprint.host);
    const auto plans = current_plans();
    const Pinning pinning = pinning_of(backend_, block);
    const bool small = block.size < plain_below(direction) && pinning != Pinning::partly;
    const CopyPlan plan = choose(small ? nullptr : plans.get(), direction, block, block.size, pinning);
    // Registering or mapping could not be undone in the stream's own time, so those fall to the plain call.
    const bool staging = uses_staging(plan.best.strategy);
    auto grant = staging ? state_->engines.acquire({plan.saving, plan.warmup, backend_.identity_of(stream)})
                         : EnginePool::Grant{};
    const CopyOutcome outcome{grant.lease.engine() ? plan.best : plain_choice(block, pinning),
                              plans ? grant.refusal : Fallback::no_profile};
    return std::make_unique<StreamCompletion>(state_, std::move(grant.lease), outcome, direction, block,
                                              stream);
  }

  std::unique_ptr<HostBuffer> allocate(Bytes size, Direction direction, std::uint64_t reuse) override {
    require_some(size);
    const auto plans = current_plans();
    const auto choice = plans ? plans->for_allocation(size, direction, reuse, false) : std::nullopt;
    if (choice && choice->strategy == pinned_copy) {
      try {
        const DeviceScope scope{backend_};
        return copyplan::allocate_pinned(backend_, choice->allocator, size, plans->threads());
      } catch (const Exception& error) {
        state_->engines.note_failure(error.what());
      }
    }
    return allocate_pageable(size);
  }

  std::unique_ptr<HostBuffer> allocate_pinned(Bytes size) override {
    require_some(size);
    require_may_pin(size);
    const auto plans = current_plans();
    const auto choice = plans ? plans->for_allocation(size, Direction::h2d, 1, true) : std::nullopt;
    const DeviceScope scope{backend_};
    return copyplan::allocate_pinned(backend_, choice ? choice->allocator : Allocator::driver, size,
                                     plans ? plans->threads() : 1);
  }

  std::unique_ptr<HostBuffer> register_memory(std::byte* data, Bytes size) override {
    require_some(size);
    if (!data) throw Exception{Failure::bad_input, "the host pointer is null"};
    require_may_pin(size);
    const DeviceScope scope{backend_};
    const auto pass = gate_.enter({data, size});
    return backend_.register_host(data, size);
  }

  std::string last_pinning_error() const override { return state_->engines.last_failure(); }

 private:
  static void require_some(Bytes size) {
    if (size == 0 || size > max_bytes)
      throw Exception{Failure::bad_input, "a host buffer's size must be from 1 to 2^53"};
  }

  // The admin's cap holds for each buffer.
  void require_may_pin(Bytes size) const {
    const auto plans = current_plans();
    if (const Bytes budget = plans ? plans->policy().pin_budget.value_or(size) : size; size > budget) {
      throw Exception{Failure::not_permitted,
                      fmt::format("cannot pin {} bytes: this device's pin_budget is {} bytes", size, budget)};
    }
  }

  std::atomic<Bytes>& plain_below(Direction direction) {
    return plain_below_[direction == Direction::h2d ? 0 : 1];
  }

  std::shared_ptr<const PlanCache> current_plans() const {
    const std::lock_guard lock{mutex_};
    return plans_;
  }

  // False if the driver refused because the memory is only partly pinned.
  bool try_plainly(Direction direction, const CopyBlock& block, Stream stream) {
    const auto pass = gate_.enter({block.host, block.size});
    try {
      run_strategy({backend_, stream, direction, Choice{pageable_copy}}, block);
      return true;
    } catch (const Exception&) {
      if (pinning_of(backend_, block) != Pinning::partly) throw;
      return false;
    }
  }

  CopyPlan choose(const PlanCache* plans, Direction direction, const Payload& payload, Bytes size,
                  Pinning pinning) const {
    if (pinning == Pinning::partly) return staging_plan(payload, threads_);
    const auto* block = std::get_if<CopyBlock>(&payload);
    if (!plans || (block && pinning != Pinning::none)) {
      return {plain_choice(payload, pinning), plain_choice(payload, pinning)};
    }
    return block ? plans->for_block(direction, *block) : plans->for_shape(direction, payload, size, pinning);
  }

  CopyOutcome move_as_planned(const PlanCache* plans, Direction direction, const Payload& payload,
                              const Footprint& footprint, Stream stream) {
    // Waiting here, with nothing held, keeps one caller's long kernel from holding up the others.
    wait_for_earlier_work(backend_, stream);

    auto pass = gate_.enter(footprint.host);
    const Pinning pinning = pinning_of(backend_, payload);
    CopyPlan plan = choose(plans, direction, payload, footprint.bytes, pinning);
    if (has_device_gaps(payload) && !backend_.admits_kernels(footprint.device_end.memory, direction))
      plan.best = plan.plain;
    CopyOutcome outcome{plan.best, plans ? Fallback::none : Fallback::no_profile};

    if (needs_engine(plan.best.strategy, payload)) {
      const auto grant = state_->engines.acquire({plan.saving, plan.warmup});
      StagingEngine* const engine = grant.lease.engine();
      if (engine && (!has_device_gaps(payload) || equip(*engine))) {
        run_strategy({backend_, stream, direction, plan.best, engine}, payload);
        return outcome;
      }
      outcome = {plan.plain, engine ? Fallback::pinning_failed : grant.refusal};
    }
    if (outcome.choice.strategy == registered_copy) {
      pass.unlock();
      const Fallback refusal =
          move_registered({backend_, stream, direction, outcome.choice}, std::get<CopyBlock>(payload));
      if (refusal == Fallback::none) return outcome;
      outcome = {plain_choice(payload, pinning), refusal};
      pass = gate_.enter(footprint.host);
    }
    run_strategy({backend_, stream, direction, outcome.choice}, payload);
    return outcome;
  }

  // Gets the scratch memory before any byte moves, so that a full device costs speed and not the copy.
  bool equip(StagingEngine& engine) {
    try {
      engine.scratch();
      return true;
    } catch (const Exception& error) {
      state_->engines.note_failure(error.what());
      return false;
    }
  }

  Fallback move_registered(const Route& route, const CopyBlock& block) {
    const RegistrationGate::Closure closure{gate_, {block.host, block.size}};
    if (!closure) return Fallback::ring_busy;
    std::unique_ptr<HostBuffer> registration;
    try {
      registration = backend_.register_host(block.host, block.size);
    } catch (const Exception& error) {
      state_->engines.note_failure(error.what());
      return Fallback::pinning_failed;
    }
    run_strategy(route, block);
    return Fallback::none;
  }

  std::shared_ptr<MoverState> state_;
  Backend& backend_;
  RegistrationGate& gate_ = RegistrationGate::instance();
  int threads_;
  mutable std::mutex mutex_;
  std::shared_ptr<const PlanCache> plans_;
  std::array<std::atomic<Bytes>, 2> plain_below_{};  // The plans's, to be read without the lock.
};

}  // namespace

std::unique_ptr<DeviceMover> DeviceMover::for_backend(std::shared_ptr<Backend> backend) {
  return std::make_unique<PlannedMover>(std::move(backend));
}

std::unique_ptr<DeviceMover> DeviceMover::for_cuda(int ordinal) { return for_backend(cuda::open(ordinal)); }

std::unique_ptr<DeviceMover> DeviceMover::for_opencl(void* context, void* device_id) {
  return for_backend(opencl::adopt(context, device_id));
}

std::string cuda_device_id(int ordinal) { return cuda::describe(ordinal).id; }
std::string opencl_device_id(void* device_id) { return opencl::describe(device_id).id; }
int cuda_ordinal_of(const void* device_pointer) { return cuda::ordinal_of(device_pointer); }
OpenClHandles opencl_handles_of(void* queue) { return {opencl::context_of(queue), opencl::device_of(queue)}; }

}  // namespace copyplan
