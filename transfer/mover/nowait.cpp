#include "transfer/mover/mover.hpp"

namespace copyplan {
namespace {

// Sends the payload's bytes from `ring`, where they lie end to end.
void enqueue_from(std::byte* ring, Backend& backend, const Copy& copy) {
  if (const auto* const block = std::get_if<CopyBlock>(&copy.payload))
    return backend.copy(copy.stream, Direction::h2d, {ring, block->device, block->size}, nullptr);
  if (const auto* const rows = std::get_if<CopyRows>(&copy.payload)) {
    return backend.copy_rows(copy.stream, Direction::h2d,
                             {ring, rows->width, rows->device, rows->device_pitch, rows->width, rows->count});
  }
  const auto& pieces = std::get<CopyPieces>(copy.payload);
  std::vector<CopyPiece> moved{pieces.list.begin(), pieces.list.end()};
  for (CopyPiece& piece : moved) piece.host = std::exchange(ring, ring + piece.size);
  backend.copy_batch(copy.stream, Direction::h2d, {pieces.device_memory, moved});
}

HostSide host_side_of(const Payload& payload, std::vector<Bytes>& starts) {
  if (const auto* const block = std::get_if<CopyBlock>(&payload)) return HostSide{*block};
  if (const auto* const rows = std::get_if<CopyRows>(&payload)) return HostSide{*rows};
  const auto list = std::get<CopyPieces>(payload).list;
  starts = {0};
  for (const CopyPiece& piece : list) starts.push_back(starts.back() + piece.size);
  return {list, starts};
}

}  // namespace

CopyOutcome DeviceMover::upload_nowait(const Payload& payload, void* stream, const ProgramCall& program) {
  std::vector<CopyPiece> storage;
  Copy copy = checked(Direction::h2d, payload, stream, storage);
  copy.program = &program;
  copy.nowait = true;
  const DeviceScope scope{backend_};
  const Decision decision =
      watched(copy, current_plans()->staged_or(plain_plan(copy.shape()).plain, Direction::h2d,
                                               copy.footprint.bytes, false));
  const CopyPlan& plan = decision.plan;
  if ((decision.declined && !decision.monitor) || !program.take_turn()) {
    program.make();
    return {plan.plain, decision.declined.value_or(Fallback::ring_busy)};
  }
  Seconds start = seconds_now();
  const CopyOutcome outcome =
      decision.declined ? CopyOutcome{plan.plain, *decision.declined} : queue_upload(copy, plan, start);
  if (outcome.choice == plan.plain) program.make();
  observe(decision,
          {Direction::h2d, copy.footprint.bytes, outcome, plan.time, plan.plain_time, seconds_now() - start});
  return outcome;
}

// As with run_planned, an outcome of the plain call is yet to be made.
CopyOutcome DeviceMover::queue_upload(const Copy& copy, const CopyPlan& plan, Seconds& start) {
  try {
    const auto grant = state_->engines.acquire({plan.saving(), plan.warmup});
    StagingEngine* const engine = grant.lease.engine();
    start = seconds_now();
    if (!engine) return {plan.plain, grant.refusal};
    std::vector<Bytes> starts;
    const bool queued = engine->upload_nowait(copy.stream, host_side_of(copy.payload, starts), plan.best,
                                              [&](std::byte* ring) { enqueue_from(ring, backend_, copy); });
    return queued ? CopyOutcome{plan.best} : CopyOutcome{plan.plain, Fallback::ring_busy};
  } catch (const std::exception& error) {
    state_->engines.note_failure(error.what());
    return {plan.plain, Fallback::strategy_failed};
  }
}

}  // namespace copyplan
