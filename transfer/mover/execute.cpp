#include "base/error.hpp"
#include "transfer/host/allocation.hpp"
#include "transfer/mover/mover.hpp"

namespace copyplan {
namespace {

// Alone, the caller stages a block no faster than the driver does.
void require_helpers(StagingEngine& engine, const Choice& choice) {
  if (choice.strategy == pageable_staged && choice.threads > 1 && engine.threads().was_refused()) {
    throw Exception{Failure::failed, "cannot start a thread to stage with: see ulimit -u, and pids.max"};
  }
}

// Only in CUDA's default stream, where the vendor's call leaves one too. A program that we stand in for may
// count on that being short.
bool may_leave_tail(const Copy& copy, const CopyPlan& plan) {
  return copy.direction == Direction::h2d && plan.best.strategy == pageable_staged &&
         std::holds_alternative<CopyBlock>(copy.payload) && !copy.stream.handle && !copy.program;
}

// The next upload of a burst can then be queued behind it.
bool may_queue_tail(const Copy& copy, const CopyPlan& plan) {
  return copy.program && copy.program->is_asynchronous && plan.best.strategy == pageable_staged &&
         std::holds_alternative<CopyBlock>(copy.payload) &&
         copy.footprint.bytes <= most_to_queue_for_programs;
}

}  // namespace

Completion DeviceMover::execute(const Copy& copy, const Decision& decision) {
  if (copy.deferred) return enqueue(copy, decision);
  if (decision.is_small) return Completion{run_small(copy, decision.plan)};
  const bool timed = decision.monitor || (observer_ && !copy.program);
  if (decision.declined && !timed) {
    run_plainly(copy, decision.plan.plain);
    return Completion{{decision.plan.plain, *decision.declined}};
  }
  if (const auto choice = continue_burst(copy, decision)) return Completion{{*choice}};
  // Waiting here, with nothing held, keeps one caller's long kernel from holding up the others.
  if (!copy.program) {
    if (!copy.in_job || copy.direction == Direction::h2d) wait_for_earlier_work(backend_, copy.stream);
  } else if (!copy.program->take_turn()) {
    copy.program->make();
    return Completion{{decision.plan.plain, Fallback::ring_busy}};
  } else if (const auto choice = queue_behind_own(copy, decision)) {
    return Completion{{*choice}};
  }
  double sampled_pace = 0;
  if (decision.audited_bytes > 0) {
    sampled_pace = sample_plain(copy, decision, decision.audited_bytes);
  } else if (decision.samples_plain && std::holds_alternative<CopyBlock>(copy.payload) &&
             copy.footprint.bytes >= least_to_sample) {
    sample_unseen(copy, decision);
  }

  Seconds start = seconds_now();
  CopyOutcome outcome = decision.declined ? CopyOutcome{decision.plan.plain, *decision.declined}
                                          : run_planned(copy, decision.plan, start);
  if (outcome.choice == decision.plan.plain && !run_plainly(copy, outcome.choice))
    backend_.finish(copy.stream, Wait::spin);
  if (outcome.fallback == Fallback::none) outcome.fallback = decision.lacks_kernel;
  if (!decision.plan.measured && outcome.fallback == Fallback::not_yet_repaid)
    outcome.fallback = Fallback::no_profile;
  CopyReport report{copy.direction,     copy.footprint.bytes,     outcome,
                    decision.plan.time, decision.plan.plain_time, seconds_now() - start};
  report.sampled_pace = sampled_pace;
  observe(decision, report);
  return Completion{outcome};
}

Completion DeviceMover::enqueue(const Copy& copy, const Decision& decision) {
  const CopyPlan& plan = decision.plan;
  const auto pass = enter_gate(copy.footprint.host);
  Fallback fallback = decision.declined.value_or(Fallback::none);
  if (!decision.declined) {
    auto grant =
        state_->engines.acquire({plan.saving(), plan.warmup, backend_.identity_behind_steps(copy.stream)});
    fallback =
        grant.refusal == Fallback::not_yet_repaid && !plan.measured ? Fallback::no_profile : grant.refusal;
    try {
      if (grant.lease.engine()) {
        require_helpers(*grant.lease.engine(), plan.best);
        DeviceBounce bounce{backend_, copy.stream};
        const Bytes size = copy.footprint.bytes;
        if (!copy.atomic || grant.lease.engine()->equip(bounce, size, size)) {
          return {state_,      std::move(grant.lease),         {plan.best}, copy.direction, copy.payload,
                  copy.stream, copy.atomic ? &bounce : nullptr};
        }
        fallback = Fallback::not_atomic;
      }
    } catch (const std::exception& error) {
      state_->engines.note_failure(error.what());
      fallback = Fallback::strategy_failed;
    }
  }
  try {
    return {state_, {}, {plan.plain, fallback}, copy.direction, copy.payload, copy.stream};
  } catch (const Exception&) {
    const auto parts = split_at_pinned_ranges(backend_, copy.payload);
    if (parts.empty()) throw;
    if (copy.atomic) {
      run_through_host(copy, plan.plain);
      return Completion{{plan.plain, fallback}};
    }
    return {state_,
            {},
            {{pageable_loop}, fallback},
            copy.direction,
            CopyPieces{copy.footprint.device_end.memory, parts},
            copy.stream};
  }
}

// Unset if the upload must be made in the ordinary way.
std::optional<Choice> DeviceMover::continue_burst(const Copy& copy, const Decision& decision) {
  const CopyPlan& plan = decision.plan;
  if (decision.declined || !may_leave_tail(copy, plan)) return {};
  const auto lease = state_->engines.acquire_if(&StagingEngine::has_tail);
  if (!lease.engine()) return {};
  // An allocated buffer is freed in a wait, which would leave no tail.
  DeviceBounce bounce{backend_, copy.stream};
  const Bytes size = copy.footprint.bytes;
  if (copy.atomic && (size > StagingEngine::Scratch::bytes || !lease.engine()->equip(bounce, size, size)))
    return {};
  backend_.require_waitable(copy.stream);
  const Choice choice = choice_on(*lease.engine(), plan);
  // The wait for the last upload's tail is timed in place of this one's.
  const Seconds start = seconds_now();
  try {
    const auto& block = std::get<CopyBlock>(copy.payload);
    const DeviceSide device{block.device, copy.atomic ? &bounce : nullptr};
    if (!lease.engine()->upload_behind_tail(copy.stream, HostSide{block}, device, choice)) return {};
  } catch (const std::exception&) {
    return {};
  }
  lease.engine()->leave_tail();
  observe(
      decision,
      {copy.direction, copy.footprint.bytes, {choice}, plan.time, plan.plain_time, seconds_now() - start});
  return choice;
}

CopyOutcome DeviceMover::run_small(const Copy& copy, const CopyPlan& plan) {
  backend_.require_waitable(copy.stream);
  // Work in the stream may yet write an upload's source.
  if (copy.direction == Direction::h2d) backend_.finish(copy.stream, Wait::spin);
  // Looking also refuses a device pointer, which the CPU would crash on.
  const bool is_pinned = backend_.pinned_range_of(std::get<CopyBlock>(copy.payload).host).pinned();
  const CopyOutcome outcome = is_pinned ? CopyOutcome{plan.plain} : run_in_slot(copy, plan);
  if (outcome.choice == plan.plain) run_plainly(copy, plan.plain);
  return outcome;
}

// As with run_planned, an outcome of the plain call is yet to be made.
CopyOutcome DeviceMover::run_in_slot(const Copy& copy, const CopyPlan& plan) {
  const auto slot = slots_.acquire(backend_, plan.best.strategy, plan.saving(), plan.warmup);
  if (slot.refusal != Fallback::none) return {plan.plain, slot.refusal};
  run_strategy({backend_, copy.stream, copy.direction, plan.best, nullptr, slot.memory}, copy.payload);
  return {plan.best};
}

// Says whether the stream has drained.
bool DeviceMover::run_plainly(const Copy& copy, const Choice& plain) {
  const auto pass = enter_gate(copy.footprint.host);
  if (copy.program) {
    copy.program->make();
    return false;
  }
  if (plain.strategy != pageable_copy) wait_for_earlier_work(backend_, copy.stream);
  try {
    return run_strategy({backend_, copy.stream, copy.direction, plain}, copy.payload);
  } catch (const Exception&) {
    const auto parts = split_at_pinned_ranges(backend_, copy.payload);
    if (parts.empty()) throw;
    if (copy.atomic) {
      run_through_host(copy, plain);
      return true;
    }
    wait_for_earlier_work(backend_, copy.stream);
    return run_strategy({backend_, copy.stream, copy.direction, {pageable_loop}},
                        CopyPieces{copy.footprint.device_end.memory, parts});
  }
}

// The part is copied again with the rest, which is simpler than leaving it out and costs little. Returns the
// plain call's pace.
double DeviceMover::sample_plain(const Copy& copy, const Decision& decision, Bytes size) {
  Copy part{copy.direction, copy.payload, copy.footprint, copy.stream};
  std::get<CopyBlock>(part.payload).size = size;
  const Seconds start = seconds_now();
  if (!run_plainly(part, decision.plan.plain)) backend_.finish(copy.stream, Wait::spin);
  const Seconds promised = decision.plan.plain_time * size / copy.footprint.bytes;
  const double pace = (seconds_now() - start) / promised;
  const std::lock_guard lock{mutex_};
  if (const auto found = monitors_.find(decision.monitor.value()); found != monitors_.end())
    found->second.record_plain(pace);
  return pace;
}

// If the outcome is the plain call, that is yet to be made. `start` moves past any set-up.
CopyOutcome DeviceMover::run_planned(const Copy& copy, const CopyPlan& plan, Seconds& start) {
  CopyOutcome outcome{plan.best};
  const CopyShape shape = copy.shape();
  try {
    if (traits(plan.best.strategy).slot_bytes > 0) return run_in_slot(copy, plan);
    if (shape.uses_kernel(plan.best.strategy)) {
      kernels_.load();
      start = seconds_now();
    }
    if (shape.needs_engine(plan.best.strategy)) {
      const EnginePool::Lane lane{backend_.identity_of(copy.stream), copy.direction};
      const auto grant = state_->engines.acquire({plan.saving(), plan.warmup, {}, lane});
      if (StagingEngine* const engine = grant.lease.engine())
        return run_on_engine(*engine, copy, plan, start);
      outcome = {plan.without_ring, grant.refusal};
      start = seconds_now();
    }
    if (outcome.choice == plan.plain) return outcome;
    const Route route{backend_, copy.stream, copy.direction, outcome.choice};
    if (outcome.choice.strategy == registered_copy) {
      const Fallback refusal = run_registered(route, std::get<CopyBlock>(copy.payload));
      return refusal == Fallback::none ? outcome : CopyOutcome{plan.plain, refusal};
    }
    const auto pass = enter_gate(copy.footprint.host);
    run_strategy(route, copy.payload);
    return outcome;
  } catch (const std::exception& error) {
    // Copying the same bytes again does no harm. If the fault is the caller's or the device's, the plain call
    // will say so.
    state_->engines.note_failure(error.what());
    return {plan.plain, Fallback::strategy_failed};
  }
}

// As with run_planned, an outcome of the plain call is yet to be made.
CopyOutcome DeviceMover::run_on_engine(StagingEngine& engine, const Copy& copy, const CopyPlan& plan,
                                       Seconds& start) {
  require_helpers(engine, plan.best);
  const bool has_gaps = copy.shape().has_device_gaps();
  // Device memory is got before any byte moves, so that a full device wastes no time.
  if (plan.best.strategy != pageable_staged && has_gaps) engine.scratch();
  engine.await_tail();
  Route route{backend_, copy.stream, copy.direction, choice_on(engine, plan), &engine};
  start = seconds_now();

  const Bytes size = copy.footprint.bytes;
  const auto* const block = std::get_if<CopyBlock>(&copy.payload);
  // One kernel unpacks each piece, and a rectangle that fits the scratch memory.
  const bool is_one_kernel =
      std::holds_alternative<CopyPieces>(copy.payload) || (has_gaps && size <= StagingEngine::Scratch::bytes);
  DeviceBounce bounce{backend_, copy.stream};
  if (copy.atomic && !is_one_kernel && !make_atomic(route, bounce, size, size, !has_gaps))
    return {plan.plain, Fallback::not_atomic};

  if (may_queue_tail(copy, plan)) {
    run_staged(route, *block);
    engine.queue_tail(copy.stream, block->size, route.choice);
  } else if (may_leave_tail(copy, plan) && !bounce.is_allocated()) {
    run_staged(route, *block);
    if (!engine.leave_tail()) backend_.finish(copy.stream, plan.best.wait);
  } else {
    run_strategy(route, copy.payload);
    if (route.holds_stream) start = seconds_now() - engine.last_download_time();
  }
  bounce.release();
  return {route.choice};
}

// For memory that is pinned only in part, which the vendor's call refuses. On return the stream has drained.
void DeviceMover::run_through_host(const Copy& copy, const Choice& plain) {
  const auto buffer = allocate_temporary(copy.footprint.bytes);
  std::vector<Bytes> starts;
  const HostSide host = host_side_of(copy.payload, starts);
  const auto exchange = [&] {
    host.exchange(copy.direction, 0, {buffer->data(), host.size()}, Routine::memcpy);
  };
  wait_for_earlier_work(backend_, copy.stream);
  if (copy.direction == Direction::h2d) exchange();
  std::vector<CopyPiece> storage;
  if (!run_strategy({backend_, copy.stream, copy.direction, plain},
                    gathered_at(buffer->data(), copy.payload, storage)))
    backend_.finish(copy.stream, Wait::spin);
  if (copy.direction == Direction::d2h) exchange();
}

// Other threads would see the sample of an atomic upload, so that goes to private memory.
void DeviceMover::sample_unseen(Copy copy, const Decision& decision) {
  DeviceBounce target{backend_, copy.stream};
  if (copy.atomic && copy.direction == Direction::h2d) {
    if (!target.allocate(sample_bytes)) return;
    std::get<CopyBlock>(copy.payload).device = {target.memory()};
  }
  sample_plain(copy, decision);
  target.release();
}

Fallback DeviceMover::run_registered(const Route& route, const CopyBlock& block) {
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

}  // namespace copyplan
