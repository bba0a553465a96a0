#pragma once

#include <string>
#include <vector>

#include "store/digest.hpp"

// For noticing that files have changed. One that is missing adds nothing.
namespace copyplan {

std::vector<std::string> paths_like(const std::string& pattern);

// At most a page, which is all that a file of /sys holds.
std::string start_of_file(const std::string& path);

// Its name, size and time of change.
void add_file_version(Digest& digest, const std::string& path);

std::string as_hex(const Digest& digest);

}  // namespace copyplan
