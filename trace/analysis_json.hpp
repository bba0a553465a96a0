#pragma once

#include <string>

#include "trace/findings.hpp"

namespace copyplan::trace {

// What --json prints, as docs/formats.md describes it. It ends with a newline.
std::string analysis_json(const Trace& trace, const Analysis& analysis);

}  // namespace copyplan::trace
