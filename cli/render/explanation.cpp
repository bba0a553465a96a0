#include "cli/render/answer_text.hpp"

#include <algorithm>

#include <fmt/core.h>

#include "base/text.hpp"
#include "cli/render/output.hpp"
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
  bool has_settings = false;
  const auto add = [&](const CostedChoice& candidate, const char* mark) {
    const std::string name{name_of(candidate.choice.strategy)};
    const Timing& timing = candidate.timing;
    costs.add({mark, name, format_time(timing.seconds), format_time(timing.low), format_time(timing.high),
               format_time(candidate.transfer), time_unless_zero(candidate.kernel),
               time_unless_zero(candidate.cpu_read), time_unless_zero(candidate.setup),
               time_unless_zero(candidate.hidden), format_time(timing.cpu)});
    if (const std::string setting = describe_setting(candidate); !setting.empty()) {
      settings.add({name, setting});
      has_settings = true;
    }
  };
  add(plan.best, "*");
  for (const CostedChoice& other : plan.alternatives) add(other, other.ties_with_best ? "=" : "");
  print_line();
  print_line("Candidates (* advised, = ties with it). The total counts the set-up divided by the reuse.");
  costs.print("  ");
  if (!has_settings) return;
  print_line();
  print_line("Settings");
  settings.print("  ");
}

void print_ruled_out(const std::vector<RuledOut>& ruled_out) {
  if (ruled_out.empty()) return;
  std::size_t width = 0;
  for (const RuledOut& entry : ruled_out) width = std::max(width, name_of(entry.strategy).size());
  print_line();
  print_line("Ruled out");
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
  print_line();
  print_line("The calls to write");
  print_stage("Once, before the first transfer", calls.once);
  print_stage("For each transfer", calls.each);
  print_stage("After the last", calls.finally);
}

}  // namespace

void print_explanation(const TransferPlan& plan) {
  print_candidates(plan);
  print_ruled_out(plan.ruled_out);
  print_calls(plan);
}

}  // namespace copyplan::cli
