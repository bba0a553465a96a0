#include "planner/advisor.hpp"

#include <algorithm>
#include <cmath>

#include <fmt/core.h>

#include "base/error.hpp"
#include "base/text.hpp"
#include "planner/cautious_profile.hpp"
#include "planner/cost/choice_table.hpp"
#include "planner/cost/cost_model.hpp"
#include "planner/cost/ranking.hpp"
#include "planner/cost/usual_cost.hpp"
#include "planner/model/profile.hpp"
#include "planner/plan_notes.hpp"

namespace copyplan {
namespace {

int most_threads_of(const PlanRequest& request) {
  return std::min(request.threads.value_or(0), most_staging_threads);
}

bool uploads_on_most_threads(const Choice& choice, const PlanRequest& request) {
  return request.direction == Direction::h2d && request.threads &&
         2 * choice.threads > most_threads_of(request);
}

std::vector<RuledOut> ruled_out_at(const CostModel& model, const Extent& extent) {
  const StrategySet& strategies = model.strategies(extent);
  std::vector<RuledOut> ruled_out = strategies.ruled_out;
  for (const EligibleStrategy& option : strategies.eligible) {
    if (extent.bytes > option.largest_bytes) {
      ruled_out.push_back(
          {option.strategy, "it is for copies of up to " + format_size(option.largest_bytes)});
    } else if (!model.within_budget(option, extent)) {
      ruled_out.push_back({option.strategy, fmt::format("it pins {}, over the budget of {}",
                                                        format_size(model.pinned_by(option, extent)),
                                                        format_size(*model.pin_budget()))});
    }
  }
  return ruled_out;
}

[[noreturn]] void refuse_all(const CostModel& model, const Extent& extent, const Device& device) {
  std::string reasons;
  for (const RuledOut& ruled_out : ruled_out_at(model, extent)) {
    reasons +=
        fmt::format("{}{} ({})", reasons.empty() ? "" : ", ", name_of(ruled_out.strategy), ruled_out.reason);
  }
  if (model.strategies(extent).unmeasured.empty()) {
    throw Exception{Failure::bad_input,
                    fmt::format("every strategy of {} is ruled out: {}", label_of(device), reasons)};
  }
  throw Exception{Failure::not_ready,
                  fmt::format("the profile of {} cannot answer this; re-probe with `copyplan probe`: {}",
                              label_of(device), reasons)};
}

void sort_best_first(std::vector<CostedChoice>& candidates, Goal goal) {
  // Strategies that cost the same keep the catalogue's order.
  std::ranges::sort(candidates, {}, [&](const CostedChoice& candidate) {
    return std::pair{score_of(candidate, goal), find_entry(candidate.choice.strategy)};
  });
}

// Against the usual way, or else the best way that needs no warm-up.
std::optional<std::uint64_t> transfers_to_repay(const TransferPlan& plan) {
  if (plan.best.warmup == Seconds{}) return std::nullopt;
  const Strategy usual = usual_strategy(plan.request);
  const CostedChoice* baseline = nullptr;
  for (const CostedChoice& other : plan.alternatives) {
    if (other.choice.strategy == usual || (baseline == nullptr && other.warmup == Seconds{}))
      baseline = &other;
  }
  if (baseline == nullptr || baseline->timing.seconds <= plan.best.timing.seconds) return std::nullopt;
  const double transfers =
      std::ceil(plan.best.warmup / (baseline->timing.seconds - plan.best.timing.seconds));
  return static_cast<std::uint64_t>(std::min(transfers, static_cast<double>(max_bytes)));
}

Seconds call_overhead_of(const Profile& profile, Direction direction) {
  for (const Strategy strategy : {pinned_copy, pageable_copy}) {
    if (const Curve* curve = profile.find({.strategy = strategy, .direction = legs_of(direction).front()})) {
      return summarise(*curve).fixed_overhead;
    }
  }
  return {};
}

}  // namespace

struct Advisor::Prepared {
  Prepared(std::shared_ptr<const ServedProfile> profile, const PlanRequest& request)
      : served{std::move(profile)},
        model{served->profile, served->policy, request},
        intervals{served->profile},
        contiguous_notes{standing_notes(*served, request, model.strategies(Form::contiguous))},
        shaped_notes{standing_notes(*served, request, model.strategies(Form::shaped))},
        call_overhead{call_overhead_of(served->profile, request.direction)} {
    if (request.memory == Memory::file && request.direction == Direction::h2d && request.reuse > 1) {
      PlanRequest buffered = request;
      buffered.memory = Memory::any;
      in_own_buffer.emplace(served->profile, served->policy, buffered);
    }
    const std::vector<Bytes> grid = size_grid(model);
    tables.reserve(2);
    tables.emplace_back(model, Widths::aligned, grid);
    if (request.rows && !model.strategies(Form::shaped).eligible.empty())
      tables.emplace_back(model, Widths::odd, grid);
  }

  const ChoiceTable& table_for(Bytes size) const noexcept {
    return tables.size() > 1 && widths_at(model.request(), size) == Widths::odd ? tables.back()
                                                                                : tables.front();
  }

  // The table's setting, but for the cases that no probe has timed.
  Choice choice_at(const ChoiceTable::Segment& segment, Bytes size) const noexcept {
    const PlanRequest& request = model.request();
    // A short probe ends before long uploads show what all threads and demoting stores gain.
    const bool is_past_probe =
        segment.extrapolated && size >= least_staged_on_trial && request.goal == Goal::time &&
        served->profile.device.kind == DeviceKind::gpu && segment.choice.strategy == pageable_staged &&
        segment.choice.threads > 1 && uploads_on_most_threads(segment.choice, request) &&
        served->policy.max_threads.value_or(most_threads_of(request)) >= most_threads_of(request);
    const Choice choice = is_past_probe ? cautious::staging(request, size) : segment.choice;
    return request.burst ? in_burst(choice, request, size) : choice;
  }

  // Only once ties are settled, since those go by the narrower spread of the samples.
  void widen(CostedChoice& candidate, std::span<const Cost> costs, const Extent& extent,
             std::uint64_t reuse) const {
    for (const Cost& cost : costs) {
      if (cost.candidate.choice.strategy == candidate.choice.strategy)
        intervals.widen(candidate, model, *cost.setting, extent, reuse);
    }
  }

  std::shared_ptr<const ServedProfile> served;
  CostModel model;
  IntervalModel intervals;
  std::optional<CostModel> in_own_buffer;  // Of a file that is uploaded again and again.
  std::vector<std::string> contiguous_notes;
  std::vector<std::string> shaped_notes;
  Seconds call_overhead;
  std::vector<ChoiceTable> tables;  // For aligned widths, and for odd ones if there are rows.
};

Advisor::Advisor(std::shared_ptr<const ServedProfile> served, const PlanRequest& request) {
  validate_without_size(request);
  if (served->profile.core_only && !needs_only_core(request)) {
    throw Exception{
        Failure::not_ready,
        fmt::format("{} has had only a short first probe, which cannot answer this: run `copyplan probe`",
                    label_of(served->profile.device))};
  }
  prepared_ = std::make_shared<const Prepared>(std::move(served), request);
  if (prepared_->tables.front().find(1).setting == nullptr) {
    refuse_all(prepared_->model, extent_of(request, 1, Widths::aligned), prepared_->served->profile.device);
  }
}

TransferPlan Advisor::plan(Bytes size) const {
  const CostModel& model = prepared_->model;
  const ServedProfile& served = *prepared_->served;
  TransferPlan plan{.device = served.profile.device, .request = model.request()};
  plan.request.bytes = size;
  validate(plan.request);
  const Goal goal = plan.request.goal;

  const Extent extent = extent_of(plan.request, size, widths_at(plan.request, size));
  const ChoiceTable& table = prepared_->table_for(size);
  const ChoiceTable::Segment& segment = table.find(size);
  if (segment.setting == nullptr) refuse_all(model, extent, plan.device);

  // The table has the last word on the best and its setting, so that every way of asking agrees.
  const std::vector<EligibleStrategy>& all = model.strategies(extent).eligible;
  std::vector<Cost> costs;
  costs.reserve(all.size());
  std::size_t best = 0;
  for (const EligibleStrategy& option : all) {
    if (option.strategy == segment.choice.strategy) {
      best = costs.size();
      costs.push_back(model.cost_of(option, *segment.setting, extent));
      costs.back().candidate.choice = prepared_->choice_at(segment, size);
    } else if (model.admits(option, extent)) {
      costs.push_back(model.best_cost_of(option, extent));
    }
  }
  plan.best = costs[best].candidate;
  plan.alternatives.reserve(costs.size() - 1);
  for (const Cost& cost : costs) {
    if (&cost == &costs[best]) continue;
    plan.alternatives.emplace_back(cost.candidate).ties_with_best =
        within_noise(cost.candidate, plan.best, goal);
  }
  sort_best_first(plan.alternatives, goal);

  plan.basis = served.basis == Basis::measured && plan.best.extrapolated ? Basis::extrapolated : served.basis;
  plan.ruled_out = ruled_out_at(model, extent);
  plan.range = table.ranges()[segment.range];
  plan.break_even = break_even_of(costs, plan.best, plan.request);
  prepared_->widen(plan.best, costs, extent, plan.request.reuse);
  for (CostedChoice& other : plan.alternatives) prepared_->widen(other, costs, extent, plan.request.reuse);
  if (plan.break_even) prepared_->widen(plan.break_even->candidate, costs, extent, plan.break_even->reuse);
  plan.warmup_repaid_after = transfers_to_repay(plan);
  if (plan.request.compute)
    plan.overlap = advise_overlap(costs[best], plan.request, prepared_->call_overhead);
  plan.notes = extent.contiguous ? prepared_->contiguous_notes : prepared_->shaped_notes;
  add_size_notes(plan, extent);
  if (prepared_->in_own_buffer) add_file_note(plan, *prepared_->in_own_buffer, extent);
  add_link_notes(plan, served.profile.readings);
  return plan;
}

QuickAnswer Advisor::choose(Bytes size) const noexcept {
  size = std::clamp<Bytes>(size, 1, max_bytes);
  const ChoiceTable::Segment& segment = prepared_->table_for(size).find(size);
  return {prepared_->choice_at(segment, size), segment.at(size), segment.warmup, segment.extrapolated};
}

std::span<const Range> Advisor::ranges() const { return prepared_->tables.front().ranges(); }

std::vector<CostedChoice> cost_candidates(const ServedProfile& served, const PlanRequest& request) {
  validate(request);
  const CostModel model{served.profile, served.policy, request};
  std::vector<Cost> costs;
  model.cost_all(extent_of(request, request.bytes, widths_at(request, request.bytes)), costs);
  std::vector<CostedChoice> candidates;
  candidates.reserve(costs.size());
  for (const Cost& cost : costs) candidates.push_back(cost.candidate);
  sort_best_first(candidates, request.goal);
  return candidates;
}

Choice in_burst(Choice choice, const PlanRequest& request, Bytes size) {
  if (size < 4 * MiB || !request.has_demoting_stores || !uploads_on_most_threads(choice, request))
    return choice;
  choice.threads = most_threads_of(request);
  choice.routine = Routine::demoting;
  if (size <= most_demoted) choice.chunk_bytes = std::min(choice.chunk_bytes, 64 * KiB);
  return choice;
}

std::vector<Range> winners(const std::shared_ptr<const ServedProfile>& served, const PlanRequest& request) {
  try {
    const Advisor advisor{served, request};
    return {advisor.ranges().begin(), advisor.ranges().end()};
  } catch (const Exception&) {
    return {};
  }
}

}  // namespace copyplan
