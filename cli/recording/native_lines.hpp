#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "trace/trace.hpp"

namespace copyplan::cli {

// For each offset, its place in the source and then those that it was inlined into.
using NativeLines = std::map<std::uint64_t, std::vector<trace::Site>>;

// Asks addr2line. An offset is left out if the module has no symbols, or addr2line is not installed. Without
// debugging information, `file` is empty.
NativeLines look_up_lines(const std::string& module, const std::set<std::uint64_t>& offsets);

// Whether the place lies in a vendor's or the compiler's code that was linked into the program.
bool is_runtime_code(const trace::Site& place);

}  // namespace copyplan::cli
