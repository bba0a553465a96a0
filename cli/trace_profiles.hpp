#pragma once

#include <string>
#include <vector>

#include "cli/arguments.hpp"
#include "trace/findings.hpp"

namespace copyplan::cli {

struct TraceProfiles {
  trace::Profiles profiles;
  std::vector<std::string> problems;  // Why a device has none, as sentences.
};

// For each device that the trace copied to or from: the one that --device names, else that very device, else
// the most similar one that the source has. A database probes first if it must. It never throws.
TraceProfiles profiles_for(const trace::Trace& trace, const Arguments& arguments);

}  // namespace copyplan::cli
