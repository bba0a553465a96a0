#pragma once

#include <string>
#include <string_view>

// Files that a verb writes whole. A failure leaves what was there before.
namespace copyplan::cli {

// Throws bad_input if write_output_file could not write there. It changes nothing.
void check_output_file(const std::string& path);

// Writes beside the file and renames, through a symbolic link too. A pipe or a device is written in place.
void write_output_file(const std::string& path, std::string_view text);

bool is_same_file(const std::string& one, const std::string& other);

}  // namespace copyplan::cli
