#pragma once

#include <algorithm>
#include <string>
#include <vector>

#include "cli/verb.hpp"
#include "intercept/record/tables.hpp"
#include "trace/trace.hpp"

// Reading the shared tables in which a traced job has counted its copies, and reporting on a trace.
namespace copyplan::cli {

// Fills in all of the trace but its title. Both times are on the tables' clock.
trace::Trace read_tables(const intercept::record::Tables& tables, intercept::record::Nanoseconds start,
                         intercept::record::Nanoseconds end);

// Adds a finished job to the tables of the `trace` that it ran inside, whose other processes may be adding
// too.
void merge_tables(const intercept::record::Tables& inner, intercept::record::Tables& outer);

// The job could write anything into its tables, so a text may lack its terminating zero.
template <std::size_t size>
std::string recorded_text(const intercept::record::Text<size>& field) {
  return {field.begin(), std::ranges::find(field, '\0')};
}

// One for each of Tables::sites. Of a native stack it takes the innermost frame that has a line of the
// user's, or failing that a function's name.
std::vector<trace::Site> recorded_sites(const intercept::record::Tables& tables);

enum class ReportTo { standard_output, standard_error };

// Keeps the recording (--output), finds the profiles, prints the report as text or JSON, and writes the page
// (--html). It does all that it can, and then throws if a file could not be written. `once_kept` is
// called after the first step.
void report_trace(
    const trace::Trace& trace, const Arguments& arguments, ReportTo stream, void (*once_kept)() = [] {});

}  // namespace copyplan::cli
