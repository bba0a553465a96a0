#include "base/error.hpp"
#include "transfer/mover/mover.hpp"

namespace copyplan {

Completion DeviceMover::execute(const Copy& copy, const Decision& decision, Seconds* took) {
  if (copy.deferred) return enqueue(copy, decision);
  // Waiting here, with nothing held, keeps one caller's long kernel from holding up the others.
  const bool plain_block = decision.declined && std::holds_alternative<CopyBlock>(copy.payload) &&
                           decision.plan.plain.strategy == pageable_copy;
  if (!plain_block || took) wait_for_earlier_work(backend_, copy.stream);
  const auto start = took ? std::chrono::steady_clock::now() : std::chrono::steady_clock::time_point{};
  const CopyOutcome outcome =
      decision.declined ? run_declined(copy, decision) : run_planned(copy, decision.plan);
  if (took) *took = std::chrono::steady_clock::now() - start;
  return Completion{outcome};
}

Completion DeviceMover::enqueue(const Copy& copy, const Decision& decision) {
  const CopyPlan& plan = decision.plan;
  const auto pass = gate_.enter(copy.footprint.host);
  auto grant = decision.declined || !std::holds_alternative<CopyBlock>(copy.payload)
                   ? EnginePool::Grant{{}, decision.declined.value_or(Fallback::none)}
                   : state_->engines.acquire({plan.saving(), plan.warmup, backend_.identity_of(copy.stream)});
  const CopyOutcome outcome{grant.lease.engine() ? plan.best : plain_plan(copy.payload, plan.pinning).plain,
                            current_plans() ? grant.refusal : Fallback::no_profile};
  return {state_, std::move(grant.lease), outcome, copy.direction, copy.payload, copy.stream};
}

CopyOutcome DeviceMover::run_declined(const Copy& copy, const Decision& decision) {
  try {
    const auto pass = gate_.enter(copy.footprint.host);
    run_strategy({backend_, copy.stream, copy.direction, decision.plan.plain}, copy.payload);
    return {decision.plan.plain, decision.declined.value_or(Fallback::none)};
  } catch (const Exception&) {
    if (pinning_of(backend_, copy.payload) != Pinning::partly) throw;
  }
  wait_for_earlier_work(backend_, copy.stream);
  return run_planned(copy, partly_pinned_plan(copy.payload));
}

CopyOutcome DeviceMover::run_planned(const Copy& copy, const CopyPlan& plan) {
  auto pass = gate_.enter(copy.footprint.host);
  CopyOutcome outcome{plan.best, current_plans() ? Fallback::none : Fallback::no_profile};
  if (needs_engine(plan.best.strategy, copy.payload)) {
    const auto grant = state_->engines.acquire({plan.saving(), plan.warmup});
    StagingEngine* const engine = grant.lease.engine();
    if (engine && (!has_device_gaps(copy.payload) || equip(*engine))) {
      run_strategy({backend_, copy.stream, copy.direction, plan.best, engine}, copy.payload);
      return outcome;
    }
    outcome = {plan.plain, engine ? Fallback::pinning_failed : grant.refusal};
  }
  if (outcome.choice.strategy == registered_copy) {
    pass.unlock();
    const Fallback refusal = run_registered({backend_, copy.stream, copy.direction, outcome.choice},
                                            std::get<CopyBlock>(copy.payload));
    if (refusal == Fallback::none) return outcome;
    outcome = {{pageable_copy}, refusal};
    pass = gate_.enter(copy.footprint.host);
  }
  run_strategy({backend_, copy.stream, copy.direction, outcome.choice}, copy.payload);
  return outcome;
}

// Gets the scratch memory before any byte moves, so that a full device costs speed and not the copy.
bool DeviceMover::equip(StagingEngine& engine) {
  try {
    engine.scratch();
    return true;
  } catch (const Exception& error) {
    state_->engines.note_failure(error.what());
    return false;
  }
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
