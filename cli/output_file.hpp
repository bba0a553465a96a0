#pragma once

#include <string>

// What to ask before work whose result would be lost.
namespace copyplan::cli {

// Throws bad_input if the file could not be written. It changes nothing.
void check_output_file(const std::string& path);

// They need not exist.
bool is_same_file(const std::string& one, const std::string& other);

}  // namespace copyplan::cli
