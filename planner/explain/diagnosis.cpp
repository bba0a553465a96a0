#include "planner/explain/diagnosis.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include <fmt/core.h>

#include "base/error.hpp"
#include "base/text.hpp"
#include "planner/advisor.hpp"
#include "planner/cost/usual_cost.hpp"
#include "planner/explain/calls.hpp"
#include "planner/explain/causes.hpp"

namespace copyplan {
namespace {

// One timing inside a real program scatters far more than the probe's medians do.
constexpr double normal_scatter = 1.5;

// Nothing outruns a link. Memory that the device shares with the host is several times faster from the CPU's
// cache.
constexpr double too_fast_over_link = 0.75;
constexpr double too_fast_in_shared_memory = 0.25;

// A link that fell from its top speed to its lowest is about this much slower.
constexpr double worst_link_factor = 16;

CostedChoice expected_for(const Profile& profile, PlanRequest request) {
  // A timer round a copy does not see the buffer's allocation.
  if (request.memory == Memory::any) request.memory = Memory::pageable;
  if (const auto usual = usual_cost(profile, request)) return *usual;
  const Strategy strategy = usual_strategy(request);
  const Unavailable* unavailable = profile.why_unavailable(strategy);
  throw Exception{Failure::not_ready,
                  fmt::format("the profile of {} has no curve for {} to compare with ({}): re-probe",
                              label_of(profile.device), name_of(strategy),
                              unavailable != nullptr ? printable(unavailable->reason) : "not measured")};
}

// The shortest transfer of any strategy, from any memory whose pages are present.
Seconds fastest_transfer(const Profile& profile, const Diagnosis& diagnosis) {
  const ServedProfile unlimited{.profile = profile};
  PlanRequest request = without_limits(diagnosis.plan.request);
  Seconds fastest = diagnosis.expected.transfer;
  for (const Memory memory : {Memory::pageable, Memory::warm, Memory::pinned}) {
    request.memory = memory;
    for (const CostedChoice& candidate : cost_candidates(unlimited, request))
      fastest = std::min(fastest, candidate.transfer);
  }
  return fastest;
}

double misfit_of(const Cause& cause, Seconds observed) {
  return std::max({close_fit, *cause.predicted / observed, observed / *cause.predicted});
}

std::vector<Cause> fitting_causes(const Profile& profile, const Diagnosis& diagnosis) {
  std::vector<Cause> causes = measured_causes(profile, diagnosis);
  const auto misfit = [&](const Cause& cause) { return misfit_of(cause, diagnosis.observed); };
  std::erase_if(causes, [&](const Cause& cause) {
    return *cause.predicted < diagnosis.expected.timing.seconds * close_fit || misfit(cause) > loose_fit;
  });
  std::ranges::stable_sort(causes, {}, misfit);
  return causes;
}

// Whether a cause may be listed first. Page faults may not if the user says that the memory is pinned, since
// the buffer would have to be both pageable and new.
bool may_lead(const Cause& cause, const Diagnosis& diagnosis) {
  if (cause.id == "page_faults" && diagnosis.plan.request.memory == Memory::pinned) return false;
  return !cause.predicted || misfit_of(cause, diagnosis.observed) <= fair_fit;
}

// A pinned copy goes at the link's pace and a file's at its storage's, and either can be far slower.
bool is_slow_transfer(const Profile& profile, const Diagnosis& diagnosis, const std::vector<Cause>& fitting) {
  return diagnosis.observed <= diagnosis.expected.timing.seconds * worst_link_factor ||
         std::ranges::any_of(fitting, [&](const Cause& cause) { return may_lead(cause, diagnosis); }) ||
         limited_by_link(profile, diagnosis) || limited_by_storage(diagnosis) ||
         limited_by_pinning(profile, diagnosis);
}

std::string expectation(const Diagnosis& diagnosis) {
  const TransferPlan& plan = diagnosis.plan;
  return fmt::format("{} takes {} here",
                     short_call(plan.device.api, diagnosis.expected.choice.strategy, plan.request.direction),
                     format_time(diagnosis.expected.timing.seconds));
}

Seconds saving_from(Seconds time, const TransferPlan& plan) {
  return std::max(Seconds{}, time - plan.best.timing.seconds);
}

void judge_too_fast(Diagnosis& diagnosis, Seconds fastest) {
  diagnosis.verdict = Verdict::too_fast;
  diagnosis.summary = fmt::format("Too fast: the data cannot have moved in {}; {}.",
                                  format_time(diagnosis.observed), expectation(diagnosis));
  diagnosis.causes = too_fast_causes(diagnosis, fastest);
  diagnosis.most_saved = saving_from(diagnosis.expected.timing.seconds, diagnosis.plan);
}

void judge_as_expected(Diagnosis& diagnosis) {
  const TransferPlan& plan = diagnosis.plan;
  diagnosis.verdict = Verdict::as_expected;
  const bool fast = diagnosis.observed * normal_scatter < diagnosis.expected.timing.seconds;
  diagnosis.summary = fmt::format("{}: {}, and yours took {}.", fast ? "Fast, yet possible" : "As expected",
                                  expectation(diagnosis), format_time(diagnosis.observed));
  if (fast) diagnosis.notes.emplace_back("The data may be in the CPU's cache, or pinned or staged already.");
  if (plan.best.choice.strategy != diagnosis.expected.choice.strategy)
    diagnosis.most_saved = saving_from(diagnosis.observed, plan);
  diagnosis.next_step =
      diagnosis.most_saved > Seconds{}
          ? fmt::format("{} That takes {}.", instruction_for(plan.device.api, plan.best.choice, plan.request),
                        format_time(plan.best.timing.seconds))
          : "Leave the copy as it is: to gain more, move less or overlap it with compute.";
}

void judge_slow(Diagnosis& diagnosis, const Profile& profile, std::vector<Cause> fitting) {
  diagnosis.verdict = Verdict::slow_transfer;
  diagnosis.summary = fmt::format("Slow transfer: {}, and yours took {}, {} as long.", expectation(diagnosis),
                                  format_time(diagnosis.observed),
                                  format_ratio(diagnosis.observed / diagnosis.expected.timing.seconds));
  diagnosis.causes = std::move(fitting);
  for (Cause& cause : unmeasured_causes(profile, diagnosis)) diagnosis.causes.push_back(std::move(cause));
  std::stable_partition(diagnosis.causes.begin(), diagnosis.causes.end(),
                        [&](const Cause& cause) { return may_lead(cause, diagnosis); });
  diagnosis.most_saved = saving_from(diagnosis.observed, diagnosis.plan);
}

// A plan keeps to the memory that the request names, but a program may be free to keep its data in pinned
// memory.
void consider_pinned_memory(Diagnosis& diagnosis, const ServedProfile& served) {
  PlanRequest request = diagnosis.plan.request;
  if (std::exchange(request.memory, Memory::pinned) == Memory::pinned) return;
  const auto candidates = cost_candidates(served, request);
  const auto pinned = std::ranges::find(candidates, usual_strategy(request),
                                        [](const CostedChoice& each) { return each.choice.strategy; });
  if (pinned == candidates.end()) return;
  const Seconds time = pinned->timing.seconds;
  if (time * close_fit > std::min(diagnosis.observed, diagnosis.plan.best.timing.seconds)) return;
  if (diagnosis.most_saved > Seconds{}) {
    diagnosis.notes.push_back(
        fmt::format("If the data can stay in pinned memory, the copy takes {}.", format_time(time)));
  } else {
    diagnosis.next_step = fmt::format(
        "If the data can stay in a pinned buffer that you allocate once, keep it there. The copy then takes "
        "{}.",
        format_time(time));
  }
  diagnosis.most_saved = diagnosis.observed - time;
}

void judge_not_the_copy(Diagnosis& diagnosis, const Profile& profile) {
  const Seconds expected = diagnosis.expected.timing.seconds;
  diagnosis.verdict = Verdict::not_the_copy;
  diagnosis.summary = fmt::format("Not the copy: {}, so nearly all of the {} was spent on something else.",
                                  expectation(diagnosis), format_time(diagnosis.observed));
  diagnosis.causes = causes_outside_the_copy(profile, diagnosis);
  diagnosis.most_saved = expected;
  diagnosis.notes.push_back(
      fmt::format("Neither pinning nor reducing the data on the GPU first can save more than {} of the {}.",
                  format_time(expected), format_time(diagnosis.observed)));
  if (!diagnosis.known.first_call_only && !diagnosis.known.synced) {
    diagnosis.notes.emplace_back(
        "If only the first call is slow, or the timer starts on an idle device already, say so with "
        "--first-call-only or --synced.");
  }
  if (!diagnosis.known.first_call_only && !diagnosis.plan.request.pieces && !diagnosis.plan.request.rows) {
    diagnosis.notes.emplace_back("For mini-batches, --pieces N shows what one transfer of N inputs saves.");
  }
}

}  // namespace

Diagnosis diagnose(const std::shared_ptr<const ServedProfile>& served, const PlanRequest& request,
                   Seconds took, Circumstances known) {
  if (!(took > Seconds{}) || !std::isfinite(took.count()))
    throw Exception{Failure::bad_input, "--took must be above zero"};
  validate(request);
  const Profile& profile = served->profile;
  Diagnosis diagnosis{.observed = took,
                      .known = known,
                      .expected = expected_for(profile, request),
                      .plan = Advisor{served, request}.plan(request.bytes)};
  const Timing& expected = diagnosis.expected.timing;
  const Seconds fastest = fastest_transfer(profile, diagnosis);

  if (took <
      fastest * (profile.device.kind == DeviceKind::gpu ? too_fast_over_link : too_fast_in_shared_memory)) {
    judge_too_fast(diagnosis, fastest);
  } else if (took <= std::max(expected.high, expected.seconds * normal_scatter)) {
    judge_as_expected(diagnosis);
    consider_pinned_memory(diagnosis, *served);
  } else if (auto fitting = fitting_causes(profile, diagnosis);
             is_slow_transfer(profile, diagnosis, fitting)) {
    judge_slow(diagnosis, profile, std::move(fitting));
    consider_pinned_memory(diagnosis, *served);
  } else {
    judge_not_the_copy(diagnosis, profile);
  }
  if (!diagnosis.causes.empty()) diagnosis.next_step = diagnosis.causes.front().remedy;

  if (const auto batching = batching_of(*served, request); batching && batching->saved() > Seconds{}) {
    diagnosis.notes.push_back(
        fmt::format("One transfer of all {} pieces takes {}, against {} for a call each: it saves {}.",
                    format_count(batching->pieces), format_time(batching->one_transfer),
                    format_time(batching->call_each), format_time(batching->saved())));
  }
  diagnosis.notes.insert(diagnosis.notes.end(), diagnosis.plan.notes.begin(), diagnosis.plan.notes.end());
  return diagnosis;
}

}  // namespace copyplan
