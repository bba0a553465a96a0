#pragma once

#include <string_view>

namespace simulated_cuda {

// Throws the error that a test has asked for, if one is due.
void count_and_inject(std::string_view function, bool matches_wildcard);

}  // namespace simulated_cuda
