#include <algorithm>

#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include "base/parse.hpp"
#include "base/text.hpp"
#include "cli/render/answer_text.hpp"
#include "cli/render/output.hpp"
#include "cli/source.hpp"
#include "cli/verb.hpp"
#include "formats/plan_json.hpp"
#include "planner/advisor.hpp"
#include "planner/cost/usual_cost.hpp"
#include "planner/explain/calls.hpp"

namespace copyplan::cli {
namespace {

std::string time_unless_zero(Seconds time) { return time > Seconds{} ? format_time(time) : ""; }

std::string describe_setting(const CostedChoice& candidate) {
  const Choice& choice = candidate.choice;
  std::vector<std::string> parts;
  if (choice.threads > 0) parts.push_back(counted(choice.threads, "thread"));
  if (choice.chunk_bytes > 0) parts.push_back(format_size(choice.chunk_bytes) + " chunks");
  if (choice.routine != Routine::memcpy) parts.push_back(std::string{name_of(choice.routine)} + " stores");
  if (choice.allocator == Allocator::huge_pages) parts.emplace_back("huge pages");
  if (choice.wait == Wait::block) parts.emplace_back("sleeping wait");
  if (candidate.pinned_bytes > 0) parts.push_back("pins " + format_size(candidate.pinned_bytes));
  if (candidate.warmup > Seconds{}) parts.push_back(format_time(candidate.warmup) + " once per process");
  if (candidate.extrapolated) parts.emplace_back("extrapolated");
  return joined(parts, ", ");
}

void print_candidates(const TransferPlan& plan) {
  Table costs{{"", "Strategy", ">Total", ">Low", ">High", ">Transfer", ">Kernel", ">CPU read", ">Set-up",
               ">Hidden", ">CPU time"}};
  Table settings{{"", ""}};
  const auto add = [&](const CostedChoice& candidate, const char* mark) {
    const std::string name{name_of(candidate.choice.strategy)};
    const Timing& timing = candidate.timing;
    costs.add({mark, name, format_time(timing.seconds), format_time(timing.low), format_time(timing.high),
               format_time(candidate.transfer), time_unless_zero(candidate.kernel),
               time_unless_zero(candidate.cpu_read), time_unless_zero(candidate.setup),
               time_unless_zero(candidate.hidden), format_time(timing.cpu)});
    if (const std::string setting = describe_setting(candidate); !setting.empty())
      settings.add({name, setting});
  };
  add(plan.best, "*");
  for (const CostedChoice& other : plan.alternatives) add(other, other.ties_with_best ? "=" : "");
  print_heading("Candidates (* advised, = ties with it). The total counts the set-up divided by the reuse.");
  costs.print("  ");
  if (settings.empty()) return;
  print_heading("Settings");
  settings.print("  ");
}

void print_ruled_out(const std::vector<RuledOut>& ruled_out) {
  if (ruled_out.empty()) return;
  std::size_t width = 0;
  for (const RuledOut& entry : ruled_out) width = std::max(width, name_of(entry.strategy).size());
  print_heading("Ruled out");
  for (const RuledOut& entry : ruled_out) {
    print_wrapped(fmt::format("  {:<{}}  ", name_of(entry.strategy), width), entry.reason);
  }
}

void print_calls(const TransferPlan& plan) {
  const Calls calls = calls_for(plan);
  const auto print_stage = [](std::string_view when, const std::vector<std::string>& lines) {
    if (!lines.empty()) print_line(fmt::format("  // {}", when));
    for (const std::string& line : lines) print_line("  " + line);
  };
  print_heading("The calls to write");
  print_stage("Once, before the first transfer", calls.once);
  print_stage("For each transfer", calls.each);
  print_stage("After the last", calls.finally);
}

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
  const TransferPlan plan = Advisor{served, request}.plan(request.bytes);
  if (arguments.json()) {
    source.print_json(plan_answer(plan, batching_of(*served, request), arguments.has("--explain")));
    return 0;
  }
  print_plan(plan, *served);
  if (arguments.has("--explain")) {
    print_candidates(plan);
    print_ruled_out(plan.ruled_out);
    print_calls(plan);
  }
  source.print_provenance(*served, plan.basis);
  return 0;
}

int run_diagnose(const Arguments& arguments) {
  const PlanRequest request = read_request(arguments);
  const Seconds took = parse_option("--took", arguments.text("--took"), [&](std::string_view text) {
    return parse_observed_time(text, bytes_moved(request));
  });
  Source source{arguments};
  const auto served = source.served_here(arguments.text("--device"));
  const Diagnosis diagnosis =
      diagnose(served, request, took,
               {.first_call_only = arguments.has("--first-call-only"), .synced = arguments.has("--synced")});
  if (arguments.json()) {
    source.print_json(diagnosis_to_json(diagnosis));
    return 0;
  }
  print_diagnosis(diagnosis);
  source.print_provenance(*served, diagnosis.plan.basis);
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
