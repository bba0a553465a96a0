#include "planner/verify/verification.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

#include <fmt/core.h>

#include "base/text.hpp"
#include "planner/advisor.hpp"
#include "planner/cost/cost_terms.hpp"
#include "planner/cost/ranking.hpp"
#include "planner/cost/usual_cost.hpp"

namespace copyplan {
namespace {

// A profile fails at several times what a good one scores, since CPU-side times on a shared host move by a
// tenth or more between runs. Medians and shares decide, so that one disturbed case cannot.
constexpr double failing_median_error = 0.35;
constexpr double bad_regret = 0.5;
constexpr double bad_error = 0.6;
constexpr double failing_share = 0.3;
constexpr std::size_t fewest_bad_cases = 3;

// One wrong curve may spoil too few answers for those limits, so each strategy of the plain copies is judged
// too.
constexpr double failing_factor = 2.5;
constexpr std::size_t fewest_trials = 5;

constexpr std::size_t worst_shown = 5;

struct FixedRule {
  std::string_view id;
  std::string_view description;
  Bytes register_from;
};
constexpr auto fixed_rules = std::to_array<FixedRule>({
    {"always_copy", "always the plain copy", max_bytes + 1},
    {"always_register", "always register", 0},
    {"register_from_15MB", "register from 15 MB up", 15'000'000},
});

// A trial's kernel gets its length from one calibration, while the GPU's clock may change.
constexpr double busy_kernel_uncertainty = 0.03;

// What a kernel that does next to nothing adds to a copy.
Timing launch_time_in(const Profile& profile) {
  const Curve* alone = profile.find({.strategy = pinned_copy});
  const Curve* with_kernel = profile.find({.strategy = pinned_copy, .passes = 1});
  return alone && with_kernel ? excess_over(with_kernel->at(1), alone->at(1)) : Timing{};
}

double goal_cost(const Trial& trial, const PlanRequest& request) {
  // The floor stands for the clock's resolution, and keeps every ratio finite.
  return std::max(goal_time(trial.measured, request.goal), 1e-9);
}

double regret_of_trial(const Trial& trial, const VerifiedCase& verified) {
  return goal_cost(trial, verified.request) / goal_cost(best_trial(verified), verified.request) - 1;
}

const Trial* trial_of(const VerifiedCase& verified, Strategy strategy) {
  for (const Trial& trial : verified.trials) {
    if (trial.choice.strategy == strategy) return &trial;
  }
  return nullptr;
}

// Where there is nothing to register, or no way to, whoever follows the rule makes the plain call.
const Trial* trial_under(const FixedRule& rule, const VerifiedCase& verified) {
  const Strategy usual = usual_strategy(verified.request);
  const Trial* registered = trial_of(verified, {Allocation::registered, usual.transfer});
  return registered != nullptr && verified.request.bytes >= rule.register_from ? registered
                                                                               : trial_of(verified, usual);
}

Scores score(const std::vector<const VerifiedCase*>& cases) {
  std::vector<double> regrets;
  std::vector<double> errors;
  double held = 0;
  for (const VerifiedCase* verified : cases) {
    regrets.push_back(regret_of(*verified));
    errors.push_back(error_of(*verified));
    const Trial& advised = verified->trials.front();
    if (advised.measured.seconds >= advised.predicted.low &&
        advised.measured.seconds <= advised.predicted.high)
      ++held;
  }
  Scores scores{.cases = cases.size(),
                .regret = distribution_of(std::move(regrets)),
                .error = distribution_of(std::move(errors)),
                .interval_held = cases.empty() ? 0 : held / static_cast<double>(cases.size())};
  for (const FixedRule& rule : fixed_rules) {
    std::vector<double> losses;
    for (const VerifiedCase* verified : cases) {
      if (const Trial* trial = trial_under(rule, *verified))
        losses.push_back(regret_of_trial(*trial, *verified));
    }
    scores.rules.push_back(
        {std::string{rule.id}, std::string{rule.description}, distribution_of(std::move(losses))});
  }
  return scores;
}

std::string misjudged_strategy(const std::vector<const VerifiedCase*>& cases) {
  for (const CatalogueEntry& entry : catalogue()) {
    std::vector<double> factors;
    for (const VerifiedCase* verified : cases) {
      const Trial* trial = is_plain_copy(verified->request) ? trial_of(*verified, entry.strategy) : nullptr;
      if (trial != nullptr) factors.push_back(trial->measured.seconds / trial->predicted.seconds);
    }
    const Distribution factor = distribution_of(std::move(factors));
    const double off = std::max(factor.median, 1 / factor.median);
    if (factor.count >= fewest_trials && off > failing_factor) {
      return fmt::format("{} is {} {} than predicted", entry.name, format_ratio(off),
                         factor.median > 1 ? "slower" : "faster");
    }
  }
  return {};
}

// Empty if the profile holds.
std::string why_profile_fails(const std::vector<const VerifiedCase*>& cases, const Scores& scores) {
  if (scores.error.median > failing_median_error) {
    return fmt::format("its predictions are off by {} in the median", format_percent(scores.error.median));
  }
  const auto bad =
      static_cast<std::size_t>(std::count_if(cases.begin(), cases.end(), [](const VerifiedCase* verified) {
        return regret_of(*verified) > bad_regret || error_of(*verified) > bad_error;
      }));
  if (bad >= fewest_bad_cases &&
      static_cast<double>(bad) > failing_share * static_cast<double>(cases.size())) {
    return fmt::format("in {} of {} cases its advice lost over {} or its prediction was off by over {}", bad,
                       cases.size(), format_percent(bad_regret), format_percent(bad_error));
  }
  return misjudged_strategy(cases);
}

// Allocation varies more than a copy does, so only a gross error counts.
std::string why_allocation_fails(const std::vector<VerifiedCase>& allocations) {
  for (const VerifiedCase& verified : allocations) {
    const Trial& trial = verified.trials.front();
    const auto [shorter, longer] = std::minmax(trial.predicted.seconds, trial.measured.seconds);
    if (longer < 3 * shorter + Seconds{100e-6}) continue;
    return fmt::format("allocating {} of pinned memory, one copy and freeing took {}, and not {}",
                       format_size(verified.request.bytes), format_time(trial.measured.seconds),
                       format_time(trial.predicted.seconds));
  }
  return {};
}

// Infinite if the plan does not hold the strategy.
double extra_cost_of(Strategy strategy, const TransferPlan& plan) {
  const Goal goal = plan.request.goal;
  for (const CostedChoice& other : plan.alternatives) {
    if (other.choice.strategy != strategy) continue;
    return (score_of(other, goal) - score_of(plan.best, goal)) / goal_time(plan.best.timing, goal);
  }
  return std::numeric_limits<double>::infinity();
}

}  // namespace

Distribution distribution_of(std::vector<double> values) {
  if (values.empty()) return {};
  std::sort(values.begin(), values.end());
  const auto count = static_cast<double>(values.size());
  const std::size_t last = values.size() - 1;
  return {.count = values.size(),
          .mean = std::accumulate(values.begin(), values.end(), 0.0) / count,
          .median = (values[last / 2] + values[values.size() / 2]) / 2,
          .p95 = values[(95 * values.size() + 99) / 100 - 1],  // By nearest rank.
          .max = values[last]};
}

bool is_plain_copy(const PlanRequest& request) {
  return !request.rows && !request.pieces && !request.gpu_passes && !request.cpu_passes && !request.compute &&
         request.goal == Goal::time && request.memory != Memory::fresh && request.memory != Memory::file &&
         request.memory != Memory::warm;
}

Timing predicted_for(const Profile& profile, const CostedChoice& candidate, const PlanRequest& request) {
  if (!request.compute) return candidate.timing;
  const Seconds more = *request.compute - candidate.hidden;
  const Timing total = candidate.timing + Timing{more, more, more} + launch_time_in(profile);
  return widened(total, busy_kernel_uncertainty);
}

const Trial& best_trial(const VerifiedCase& verified) {
  return *std::ranges::min_element(verified.trials, {},
                                   [&](const Trial& trial) { return goal_cost(trial, verified.request); });
}

double regret_of(const VerifiedCase& verified) { return regret_of_trial(verified.trials.front(), verified); }

double error_of(const VerifiedCase& verified) {
  const Trial& advised = verified.trials.front();
  return std::abs(advised.predicted.seconds / std::max(advised.measured.seconds, Seconds{1e-9}) - 1);
}

VerificationSummary summarise(const Verification& verification) {
  VerificationSummary summary;
  std::vector<const VerifiedCase*> all;
  std::vector<const VerifiedCase*> contiguous;
  for (std::size_t i = 0; i < verification.cases.size(); ++i) {
    const VerifiedCase& verified = verification.cases[i];
    if (verified.trials.empty()) continue;
    all.push_back(&verified);
    if (is_plain_copy(verified.request)) contiguous.push_back(&verified);
    if (regret_of(verified) > 0) summary.worst.push_back(i);
  }
  summary.all = score(all);
  summary.contiguous = score(contiguous);
  std::ranges::stable_sort(summary.worst, std::greater{},
                           [&](std::size_t i) { return regret_of(verification.cases[i]); });
  summary.worst.resize(std::min(summary.worst.size(), worst_shown));

  std::string failure = all.empty() ? "none of its advice could be run" : why_profile_fails(all, summary.all);
  if (failure.empty()) failure = why_allocation_fails(verification.allocations);
  summary.profile_holds = failure.empty();
  summary.verdict =
      summary.profile_holds
          ? fmt::format("The profile still describes the device: mean regret {}, median prediction error {}.",
                        format_percent(summary.all.regret.mean), format_percent(summary.all.error.median))
          : fmt::format("The profile no longer describes the device: {}. Re-probe with `copyplan probe`.",
                        failure);
  return summary;
}

Agreement compare_advice(const ServedProfile& first, const ServedProfile& second, std::uint64_t seed,
                         int cases) {
  const auto earlier = std::make_shared<const ServedProfile>(first);
  const auto later = std::make_shared<const ServedProfile>(second);
  Agreement agreement;
  for (const PlanRequest& request : random_requests(second, seed, cases)) {
    if (cost_candidates(first, request).empty()) continue;
    ++agreement.cases;
    const Strategy advised = Advisor{earlier, request}.choose(request.bytes).choice.strategy;
    const TransferPlan plan = Advisor{later, request}.plan(request.bytes);
    if (advised == plan.best.choice.strategy) {
      ++agreement.same;
    } else if (const double extra = extra_cost_of(advised, plan); extra <= agreement_tolerance) {
      ++agreement.close;
    } else {
      agreement.disagreements.push_back({request, advised, plan.best.choice.strategy, extra});
    }
  }
  std::ranges::stable_sort(agreement.disagreements, std::greater{}, &Disagreement::extra_cost);
  return agreement;
}

}  // namespace copyplan
