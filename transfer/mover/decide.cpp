#include "transfer/mover/mover.hpp"

namespace copyplan {

Decision DeviceMover::decide(const Copy& copy) const noexcept {
  // The plain call suits pinned memory too, so a small copy is spared all questions about its memory.
  const bool block = std::holds_alternative<CopyBlock>(copy.payload) && !copy.deferred;
  const Bytes small = copy.direction == Direction::h2d ? plain_uploads_below_ : plain_downloads_below_;
  if (block && copy.footprint.bytes < small) return {{}, Fallback::none};
  const auto plans = current_plans();
  if (block && !plans) return {{}, Fallback::no_profile};
  try {
    // What another copy has registered for its own length must not be taken for pinned.
    if (const auto pass = gate_.try_enter(copy.footprint.host)) return plan_for(copy, plans.get());
  } catch (const std::exception&) {
    return {plain_plan(copy.payload, Pinning::none), Fallback::none};  // That call reports what is wrong.
  }
  return {plain_plan(copy.payload, Pinning::none), Fallback::ring_busy};
}

Decision DeviceMover::plan_for(const Copy& copy, const PlanCache* plans) const {
  const Pinning pinning = pinning_of(backend_, copy.payload);
  if (pinning == Pinning::partly) return {partly_pinned_plan(copy.payload)};
  const CopyPlan plain = plain_plan(copy.payload, pinning);
  if (!plans) return {plain, Fallback::no_profile};

  if (const auto* block = std::get_if<CopyBlock>(&copy.payload)) {
    if (pinning != Pinning::none) return {plain, Fallback::none};
    const CopyPlan plan = plans->for_block(copy.direction, *block);
    // Registering or mapping could not be undone in the stream's own time.
    if (copy.deferred && !uses_staging(plan.best.strategy)) return {plain, Fallback::none};
    return {plan};
  }
  if (copy.deferred) return {plain, Fallback::none};
  CopyPlan plan = plans->for_shape(copy.direction, copy.payload, copy.footprint.bytes, pinning);
  if (has_device_gaps(copy.payload) &&
      !backend_.admits_kernels(copy.footprint.device_end.memory, copy.direction)) {
    plan.best = plan.plain;
  }
  return {plan};
}

// Only the CPU can copy such memory in one go. It is rare, so this is not tuned.
CopyPlan DeviceMover::partly_pinned_plan(const Payload& payload) const {
  const Transfer transfer = std::holds_alternative<CopyBlock>(payload) ? Transfer::staged : Transfer::packed;
  CopyPlan plan = plain_plan(payload, Pinning::none);
  plan.best = {{Allocation::pageable, transfer}, threads_, 256 * KiB};
  plan.plain_time = Seconds{10};
  return plan;
}

}  // namespace copyplan
