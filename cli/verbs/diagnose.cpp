#include <nlohmann/json.hpp>

#include "base/parse.hpp"
#include "cli/render/answer_text.hpp"
#include "cli/render/output.hpp"
#include "cli/request_options.hpp"
#include "cli/source.hpp"
#include "formats/plan_json.hpp"

namespace copyplan::cli {
namespace {

int run_diagnose(const Arguments& arguments) {
  const PlanRequest request = read_request(arguments);
  const Seconds took = parse_option("--took", arguments.text("--took"), [&](std::string_view text) {
    return parse_observed_time(text, bytes_moved(request));
  });
  Source source{arguments};
  const auto served = source.served_here(arguments.text("--device"));
  Diagnosis diagnosis =
      diagnose(served, request, took,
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
      .options = with_request_options(
          {size_operand(),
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
