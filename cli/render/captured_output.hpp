#pragma once

#include <functional>
#include <string>

namespace copyplan::cli {

// What `print` would have written to stdout from this thread, as wide as it would be for a file.
std::string captured_output(const std::function<void()>& print);

}  // namespace copyplan::cli
