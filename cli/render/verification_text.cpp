#include "cli/render/verification_text.hpp"

#include <algorithm>
#include <utility>

#include <fmt/core.h>

#include "base/text.hpp"
#include "cli/render/output.hpp"
#include "cli/request_options.hpp"
#include "planner/cost/ranking.hpp"

namespace copyplan::cli {
namespace {

constexpr std::size_t most_listed = 5;

void print_scores(const VerificationSummary& summary) {
  Table table{{"", ">Contiguous copies", ">All requests"}};
  const auto add = [&](const char* label, auto figure) {
    const auto cell = [&](const Scores& scores) {
      return scores.cases == 0 ? "" : format_percent(figure(scores));
    };
    table.add({label, cell(summary.contiguous), cell(summary.all)});
  };
  table.add({"Cases", format_count(summary.contiguous.cases), format_count(summary.all.cases)});
  add("Regret, mean", [](const Scores& scores) { return scores.regret.mean; });
  add("Regret, 95th percentile", [](const Scores& scores) { return scores.regret.p95; });
  add("Prediction error, median", [](const Scores& scores) { return scores.error.median; });
  add("Prediction error, 95th percentile", [](const Scores& scores) { return scores.error.p95; });
  add("Within the stated interval", [](const Scores& scores) { return scores.interval_held; });
  print_line();
  table.print("  ");
}

void print_rules(const Scores& scores) {
  if (scores.cases == 0) return;
  Table table{{"Regret on contiguous copies", ">Cases", ">Mean", ">95th percentile"}};
  const auto add = [&table](const std::string& label, const Distribution& regret) {
    if (regret.count == 0) return;
    table.add({label, format_count(regret.count), format_percent(regret.mean), format_percent(regret.p95)});
  };
  add("copyplan's advice", scores.regret);
  for (const RuleScore& rule : scores.rules) add(rule.description, rule.regret);
  print_line();
  table.print("  ");
}

void print_worst(const Verification& verification, const VerificationSummary& summary) {
  bool has_heading = false;
  for (const std::size_t index : summary.worst) {
    const VerifiedCase& verified = verification.cases[index];
    if (regret_of(verified) <= 0) continue;
    if (!std::exchange(has_heading, true)) {
      print_line();
      print_line("  The worst cases");
    }
    const auto cost = [&](const Timing& timing) {
      return format_time(Seconds{goal_time(timing, verified.request.goal)});
    };
    const Trial& advised = verified.trials.front();
    const Trial& best = best_trial(verified);
    print_line(fmt::format("  {:>7}  plan {}", format_percent(regret_of(verified)),
                           spell_request(verified.request)));
    print_wrapped("           ",
                  fmt::format("{} took {} (predicted: {}); {} took {}", name_of(advised.choice.strategy),
                              cost(advised.measured), cost(advised.predicted), name_of(best.choice.strategy),
                              cost(best.measured)));
  }
}

void print_failed_runs(const std::vector<std::string>& failures) {
  if (failures.empty()) return;
  print_line();
  print_line(fmt::format("  {} could not be run", counted(failures.size(), "candidate")));
  for (const std::string& failure : std::span{failures}.first(std::min(failures.size(), most_listed))) {
    print_wrapped("    ", failure);
  }
  if (failures.size() > most_listed) print_line("    --json lists the rest.");
}

}  // namespace

void print_verification(const Verification& verification, const VerificationSummary& summary) {
  print_line(fmt::format("{}, seed {}, run on {}", counted(verification.cases.size(), "random request"),
                         verification.seed, title_of(verification.device)));
  print_line();
  print_wrapped("  ", summary.verdict);
  print_line("  Regret is the advised strategy's time over the best one's, minus 1.");
  print_scores(summary);
  print_rules(summary.contiguous);
  print_worst(verification, summary);
  print_failed_runs(verification.failures);
}

void print_agreement(const Agreement& agreement) {
  const auto& rest = agreement.disagreements;
  print_line(fmt::format("  The advice agrees for {} of the requests.", format_percent(agreement.share())));
  print_line();
  Table table{{"", ">"}};
  table.add({"The same strategy", format_count(agreement.same)});
  table.add({fmt::format("Another, within {} in cost", format_percent(agreement_tolerance)),
             format_count(agreement.close)});
  table.add({"Another, and costlier", format_count(rest.size())});
  table.print("  ");
  if (rest.empty()) return;
  print_line();
  print_line("  The costliest differences, by the other profile's curves");
  for (const Disagreement& entry : std::span{rest}.first(std::min(rest.size(), most_listed))) {
    print_line(
        fmt::format("  {:>7}  plan {}", format_percent(entry.extra_cost), spell_request(entry.request)));
    print_line(fmt::format("           {} here, {} there", name_of(entry.first), name_of(entry.second)));
  }
}

}  // namespace copyplan::cli
