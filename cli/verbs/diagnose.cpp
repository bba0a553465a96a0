#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include "base/parse.hpp"
#include "base/text.hpp"
#include "cli/render/output.hpp"
#include "cli/render/request_text.hpp"
#include "cli/request_options.hpp"
#include "cli/source.hpp"
#include "explain/calls.hpp"
#include "explain/diagnosis.hpp"
#include "formats/plan_json.hpp"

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

int run_diagnose(const Arguments& arguments) {
  const PlanRequest request = read_request(arguments);
  const Seconds took = parse_option("--took", arguments.text("--took"), [&](std::string_view text) { return parse_observed_time(text, bytes_moved(request)); });
  Source source{arguments};
  const auto served = source.served_here(arguments.text("--device"));
  Diagnosis diagnosis = diagnose(served, request, took,
      {.first_call_only = arguments.has("--first-call-only"), .synced = arguments.has("--synced")});
  add_dtype_note(diagnosis.notes, arguments.text("--dtype"));
  if (arguments.json()) {
    source.print_json(diagnosis_to_json(diagnosis));
    return 0;
  }
  print_diagnosis(diagnosis);
  print_line();
  source.print_provenance(*served, diagnosis.plan.basis);
  return 0;
}

}  // namespace

Verb diagnose_verb() {
  return {
      .name = "diagnose",
      .summary = "Why a copy took as long as it did",
      .description =
          "Compares the time that you saw with what the device can do. Gives a verdict, the likely "
          "causes with their evidence, the next step, and the most that could be saved. The exit code "
          "is 0 whatever the verdict.",
      .options = with_request_options({size_operand(),
                                       {.name = "--took",
                                        .value = "TIME",
                                        .help = "The time that you saw, with its unit, or the rate: 70ms, 0:00:04, 2.7GB/s.",
                                        .required = true},
 {"--first-call-only", "", "Later calls are fast."},
 {"--synced", "", "You wait for the device before starting the timer, and before stopping it."}}),
      .examples = {{"A large download is slow", "copyplan diagnose 1GiB --direction d2h --took 650ms"},
                   {"A small tensor takes 70 ms",
                    "copyplan diagnose 1x17x80x64 --dtype float32 --direction d2h --took 70ms"}},
      .run = run_diagnose,
  };
}

}  // namespace copyplan::cli
