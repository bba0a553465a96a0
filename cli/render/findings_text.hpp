#pragma once

#include <string>

#include "trace/findings.hpp"

namespace copyplan::cli {

// Whole lines, safe for a terminal.
std::string findings_text(const trace::Analysis& analysis);

}  // namespace copyplan::cli
