#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "planner/model/profile.hpp"

// For programs that only plan: these never create, repair or change a database.
namespace copyplan {

// The newest profile of each device that was present when the database was last used, labelled stale or
// imported where it is. Throws not_ready if there is no such file, and another Error if it cannot be read.
std::vector<ServedProfile> read_served_profiles(const std::string& database_path);

// Changes whenever the database does, and costs one system call. Zero if there is no such file.
std::uint64_t database_stamp(const std::string& database_path);

}  // namespace copyplan
