#pragma once

#include <string>

#include "formats/input_file.hpp"
#include "trace/trace.hpp"

// They throw bad_input with a message that leaves out the file's name, and leave the title empty.
namespace copyplan::trace {

Trace read_pytorch_profile(InputFile& input);
Trace read_nsight_export(const std::string& path);

}  // namespace copyplan::trace
