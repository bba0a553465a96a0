#pragma once

#include "cli/verb.hpp"
#include "trace/trace.hpp"

// What `trace` and `analyze` do with a trace once they have it.
namespace copyplan::cli {

enum class ReportTo { standard_output, standard_error };

// Keeps the recording (--output), finds the profiles, prints the report as text or JSON, and writes the page
// (--html). It does all that it can, and then throws if a file could not be written. `once_kept` is
// called after the first step.
void report_trace(
    const trace::Trace& trace, const Arguments& arguments, ReportTo stream, void (*once_kept)() = [] {});

}  // namespace copyplan::cli
