#pragma once

#include <string>

#include "trace/trace.hpp"

namespace copyplan::trace {

// A recording, a PyTorch profile or an Nsight Systems export, told apart by their contents. For anything else
// it throws bad_input, naming the file and the cause.
Trace read_trace_file(const std::string& path);

}  // namespace copyplan::trace
