#pragma once

#include <algorithm>
#include <string>
#include <vector>

#include "intercept/record/tables.hpp"

namespace copyplan::cli {

// The job could write anything into its tables, so a text need not end.
template <std::size_t size>
std::string recorded_text(const intercept::record::Text<size>& field) {
  return {field.begin(), std::ranges::find(field, '\0')};
}

// One for each of Tables::sites. Of a native stack it takes the innermost frame that has a line of the
// user's, or failing that a function's name.
std::vector<trace::Site> recorded_sites(const intercept::record::Tables& tables);

}  // namespace copyplan::cli
