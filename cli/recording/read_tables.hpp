#pragma once

#include "intercept/record/tables.hpp"
#include "trace/trace.hpp"

namespace copyplan::cli {

// All but the title. Both times are on the tables' clock.
trace::Trace read_tables(const intercept::record::Tables& tables, intercept::record::Nanoseconds start,
                         intercept::record::Nanoseconds end);

}  // namespace copyplan::cli
