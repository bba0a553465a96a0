#include "cli/render/answer_text.hpp"

#include <fmt/core.h>

#include "base/text.hpp"
#include "cli/render/output.hpp"
#include "cli/render/plan_text.hpp"
#include "cli/render/readings_text.hpp"
#include "cli/render/request_text.hpp"
#include "planner/explain/calls.hpp"

namespace copyplan::cli {
namespace {

void print_times(const Diagnosis& diagnosis) {
  const TransferPlan& plan = diagnosis.plan;
  const Bytes moved = bytes_moved(plan.request);
  Table table{{"", ">", ">", ""}};
  const auto add = [&](const char* label, const CostedChoice& candidate) {
    const Timing& timing = candidate.timing;
    table.add({label, format_time(timing.seconds), format_rate(moved, timing.seconds),
               fmt::format("{}, {} to {}{}",
                           short_call(plan.device.api, candidate.choice.strategy, plan.request.direction),
                           format_time(timing.low), format_time(timing.high),
                           candidate.extrapolated ? ", extrapolated" : "")});
  };
  table.add({"Observed", format_time(diagnosis.observed), format_rate(moved, diagnosis.observed)});
  add("Expected", diagnosis.expected);
  if (plan.best.choice.strategy != diagnosis.expected.choice.strategy) add("At best", plan.best);
  table.print("  ");
}

void print_causes(const Diagnosis& diagnosis) {
  const std::vector<Cause>& causes = diagnosis.causes;
  if (causes.empty()) return;
  print_line();
  print_line("  Possible causes, the likeliest first:");
  for (std::size_t i = 0; i < causes.size(); ++i) {
    print_wrapped(fmt::format("  {}. ", i + 1), causes[i].summary);
    if (!causes[i].evidence.empty()) print_wrapped("     Evidence: ", causes[i].evidence);
    if (!causes[i].remedy.empty() && causes[i].remedy != diagnosis.next_step) {
      print_wrapped("     Remedy:   ", causes[i].remedy);
    }
  }
}

std::string describe_saving(const Diagnosis& diagnosis) {
  if (diagnosis.most_saved <= Seconds{}) return "Changing the copy itself can save nothing.";
  const double share = diagnosis.most_saved / diagnosis.observed;
  return fmt::format("Changing the copy itself can save at most {}, {} of the time observed.",
                     format_time(diagnosis.most_saved), share < 0.01 ? "under 1%" : format_percent(share));
}

}  // namespace

void print_plan(const TransferPlan& plan, const ServedProfile& served) {
  print_request(plan.request, plan.device);
  print_line();
  print_advice(plan, served.profile, batching_of(served, plan.request));
  print_notes(plan.notes);
  if (plan.request.compute) print_overlaps(served.profile, plan.request.direction);
}

void print_diagnosis(const Diagnosis& diagnosis) {
  print_request(diagnosis.plan.request, diagnosis.plan.device);
  print_line();
  print_wrapped("  ", diagnosis.summary);
  print_line();
  print_times(diagnosis);
  print_causes(diagnosis);
  print_line();
  print_wrapped("  Next step: ", diagnosis.next_step);
  if (diagnosis.verdict != Verdict::too_fast) print_line("  " + describe_saving(diagnosis));
  print_notes(diagnosis.notes);
}

std::string describe_basis(const ServedProfile& served, Basis basis) {
  const Profile& profile = served.profile;
  std::string label = basis == Basis::extrapolated ? "Extrapolated from" : "Measured by";
  if (served.basis != Basis::measured)
    label = served.basis == Basis::stale ? "Stale: from" : "Imported: from";
  if (served.basis == Basis::borrowed)
    label = fmt::format("Borrowed from {}:", printable(profile.borrowed_from));
  return fmt::format("{} a {} probe of {}.", label, name_of(profile.effort),
                     format_timestamp(profile.measured_at));
}

}  // namespace copyplan::cli
