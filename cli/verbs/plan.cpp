#include <nlohmann/json.hpp>

#include "base/parse.hpp"
#include "cli/render/answer_text.hpp"
#include "cli/render/output.hpp"
#include "cli/request_options.hpp"
#include "cli/source.hpp"
#include "formats/plan_json.hpp"
#include "planner/advisor.hpp"
#include "planner/cost/usual_cost.hpp"
#include "planner/explain/calls.hpp"

namespace copyplan::cli {
namespace {

Json plan_answer(const TransferPlan& plan, const std::optional<Batching>& batching, bool explain) {
  Json answer = plan_to_json(plan);
  if (batching) {
    answer["batching"] = {{"pieces", batching->pieces},
                          {"call_each_seconds", batching->call_each.count()},
                          {"one_transfer_seconds", batching->one_transfer.count()}};
  }
  if (explain) {
    const Calls calls = calls_for(plan);
    answer["calls"] = {{"once", calls.once}, {"each", calls.each}, {"finally", calls.finally}};
  }
  return answer;
}

int run_plan(const Arguments& arguments) {
  const PlanRequest request = read_request(arguments);
  Source source{arguments};
  const auto served = source.served_here(arguments.text("--device"), request);
  TransferPlan plan = Advisor{served, request}.plan(request.bytes);
  add_dtype_note(plan.notes, arguments.text("--dtype"));
  if (arguments.json()) {
    source.print_json(plan_answer(plan, batching_of(*served, request), arguments.has("--explain")));
    return 0;
  }
  print_plan(plan, *served);
  if (arguments.has("--explain")) print_explanation(plan);
  print_line();
  source.print_provenance(*served, plan.basis);
  return 0;
}

}  // namespace

Verb plan_verb() {
  return {
      .name = "plan",
      .summary = "How to move so many bytes",
      .description =
          "Says how to move SIZE bytes between host and device, from this device's measurements. The "
          "whole cost counts: allocating, registering and releasing are spread over the buffer's reuse.",
      .options = with_request_options(
          {size_operand(),
           {"--explain", "",
            "Add every candidate with its cost terms, why others were ruled out, and the calls to write."}}),
      .examples = {{"Upload 15 MB from pageable memory, once", "copyplan plan 15MB"},
                   {"Download a frame, again and again, into memory that I am yet to allocate",
                    "copyplan plan '(720,1280,3)' --dtype uint8 --direction d2h --memory any --reuse 1000"},
                   {"A sub-matrix, with the calls to write",
                    "copyplan plan 4MiB --rows 1024 --pitch 16KiB --explain"},
                   {"Hide a download behind a kernel, and spare the CPU",
                    "copyplan plan 64MB --direction d2h --compute 5ms --goal cpu"}},
      .run = run_plan,
  };
}

}  // namespace copyplan::cli
