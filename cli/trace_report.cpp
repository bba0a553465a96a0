#include "cli/trace_report.hpp"

#include <cstdio>
#include <exception>

#include "base/replace_file.hpp"
#include "cli/html/trace_page.hpp"
#include "cli/output_file.hpp"
#include "cli/render/findings_text.hpp"
#include "cli/render/output.hpp"
#include "cli/trace_profiles.hpp"
#include "trace/analysis_json.hpp"
#include "trace/recording_file.hpp"

namespace copyplan::cli {

std::vector<Option> trace_report_options() {
  return {{"--device", "D", "Take the prices from this device's profile, and not the most similar one's."},
          {"--html", "FILE",
           "Also write a page with the findings, a timeline, and the copies over this device's curves."}};
}

void check_trace_outputs(const Arguments& arguments) {
  for (const std::string_view option : {"--output", "--html"})
    arguments.parse_each(option, [](std::string_view path) { check_output_file(std::string{path}); });
  if (arguments.has("--output") && arguments.has("--html") &&
      is_same_file(arguments.text("--output"), arguments.text("--html")))
    throw Exception{Failure::bad_input, "--output and --html name the same file"};
}

void report_trace(const trace::Trace& trace, const Arguments& arguments, ReportTo stream,
                  void (*once_kept)()) {
  std::exception_ptr failure;
  const auto write_if_asked = [&](std::string_view option, const auto& make_text) {
    try {
      if (arguments.has(option)) replace_file(arguments.text(option), make_text());
    } catch (const Exception&) {
      failure = std::current_exception();
    }
  };
  // First, since a probe may follow, which the user may interrupt.
  write_if_asked("--output", [&] { return trace::recording_text(trace); });
  once_kept();

  const TraceProfiles found = profiles_for(trace, arguments);
  trace::Analysis analysis = trace::analyze(trace, found.profiles);
  analysis.notes.insert(analysis.notes.end(), found.problems.begin(), found.problems.end());
  if (stream == ReportTo::standard_error) wrap_for_standard_error();
  const std::string text = arguments.json() ? trace::analysis_json(trace, analysis) : findings_text(analysis);
  if (stream == ReportTo::standard_output) {
    print_verbatim(text);
  } else {
    static_cast<void>(std::fputs(text.c_str(), stderr));
  }
  write_if_asked("--html", [&] {
    return report::trace_page({trace, analysis, found.profiles, COPYPLAN_CLI_VERSION});
  });
  if (failure) std::rethrow_exception(failure);
}

}  // namespace copyplan::cli
