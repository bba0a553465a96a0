#include <fmt/core.h>

#include "base/text.hpp"
#include "cli/output_file.hpp"
#include "cli/source.hpp"
#include "cli/trace_report.hpp"
#include "trace/importers/builder.hpp"
#include "trace/importers/trace_file.hpp"

namespace copyplan::cli {
namespace {

int run_analyze(const Arguments& arguments) {
  const std::vector<std::string> paths = arguments.all("FILE");
  check_trace_outputs(arguments);
  for (const std::string& path : paths) {
    if (arguments.has("--html") && is_same_file(path, arguments.text("--html")))
      throw Exception{Failure::bad_input, fmt::format("--html: {} would be lost", in_quotes(path))};
  }
  // Going without prices is for a host that has none, and not for a mistyped option.
  if (arguments.has("--profile") || arguments.has("--socket") || arguments.has("--device")) {
    Source source{arguments};
    if (arguments.has("--device")) select_device(source.devices(), arguments.text("--device"));
  }

  std::vector<trace::Trace> traces;
  traces.reserve(paths.size());
  for (const std::string& path : paths) traces.push_back(trace::read_trace_file(path));
  report_trace(traces.size() == 1 ? traces.front() : trace::merge(traces), arguments,
               ReportTo::standard_output);
  return 0;
}

}  // namespace

Verb analyze_verb() {
  std::vector<Option> options = trace_report_options();
  options.insert(options.begin(), {.name = "FILE",
                                   .help = "A recording, a PyTorch profile or an Nsight Systems export. "
                                           "Several make one report, as the ranks of one job.",
                                   .required = true,
                                   .repeats = true});
  return {
      .name = "analyze",
      .summary = "Find the slow copies in a recording or a profiler's file",
      .description =
          "Says which copies cost a program time, where, why, and what would fix it. It reads what "
          "`copyplan trace -o` kept, a PyTorch profile (JSON, gzipped or not), or what `nsys export --type "
          "sqlite` wrote. The prices come from the profile of the most similar device. Without one, it "
          "gives the totals and causes alone.",
      .options = options,
      .examples = {{"A PyTorch profile", "copyplan analyze step.pt.trace.json.gz"},
                   {"A recording from a node, at that node's prices",
                    "copyplan analyze serve.trace --profile node7.json"},
                   {"All ranks of a job, as JSON", "copyplan analyze rank0.json rank1.json --json"}},
      .run = run_analyze};
}

}  // namespace copyplan::cli
