#pragma once

#include <algorithm>
#include <string>
#include <vector>

#include "intercept/record/tables.hpp"
#include "trace/trace.hpp"

// Reading the shared tables in which a traced job has counted its copies.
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

}  // namespace copyplan::cli
