#pragma once

#include <optional>
#include <string_view>

#include "trace/trace.hpp"

// Sites from the names in profilers' files. Long names are cut short.
namespace copyplan::trace {

// From "train.py(12): main". Nothing for a built-in, or for a frame of a framework or the standard library.
std::optional<Site> user_python_frame(std::string_view name);

// Nothing for a frame of CUDA, the profiler, a framework, Python or the C and C++ libraries.
std::optional<Site> user_native_frame(std::string_view module, std::string_view symbol);

// An operator or an annotation, without what differs from one call to the next: "step 17" is "step N".
Site range_site(std::string_view name);

}  // namespace copyplan::trace
