#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "planner/model/profile.hpp"
#include "store/host_views.hpp"

// For programs that only plan: these never create, repair or change a database. Profiles are labelled stale
// or imported where they are. They throw not_ready if there is no such file, and a StoreError if it cannot be
// read.
namespace copyplan {

// Of each device that this process would find, as far as the database knows.
std::vector<ServedProfile> read_served_profiles(const std::string& database_path);

// Of the device that the selector names for this identity: not_ready if that has none, or is not known. It
// does not wait for a lock.
ServedProfile read_served_profile(const std::string& database_path, std::string_view selector,
                                  const HostIdentity& identity);

// Changes whenever the database does, and opens no file. Zero if there is no database.
std::uint64_t database_stamp(const std::string& database_path);

}  // namespace copyplan
