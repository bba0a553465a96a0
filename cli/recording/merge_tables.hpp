#pragma once

#include "intercept/record/tables.hpp"

namespace copyplan::cli {

// Adds a finished job to the tables of the `trace` that it ran inside, whose other processes may be adding
// too.
void merge_tables(const intercept::record::Tables& inner, intercept::record::Tables& outer);

}  // namespace copyplan::cli
