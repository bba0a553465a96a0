#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "formats/json.hpp"
#include "planner/model/profile.hpp"

// These readers pass over keys, series and strategies that a later version added, and check all the rest.
namespace copyplan {

Json device_to_json(const Device& device);
Device device_from_json(const Json& json);

Json policy_to_json(const Policy& policy);
Policy policy_from_json(const Json& json);

Json readings_to_json(const Readings& readings);
Readings readings_from_json(const Json& json);

// Without the members that have their default.
Json series_key_to_json(const SeriesKey& key);

// Times keep five significant digits.
Json profile_to_json(const Profile& profile);
Profile profile_from_json(const Json& json);

Json served_to_json(const ServedProfile& served);
ServedProfile served_from_json(const Json& json);

// The same two as text on one line, in a fraction of the time and memory that building a Json takes.
std::string profile_to_text(const Profile& profile);
std::string served_to_text(const ServedProfile& served);

// The file of `export`, `import` and `--profile`, with one series on each line.
inline constexpr int export_version = 1;
inline constexpr Bytes max_export_bytes = 32 * MiB;
std::string write_export(std::span<const Profile> profiles);
std::vector<Profile> read_export(std::string_view text);

// The same as a value, for a message.
Json export_to_json(std::span<const Profile> profiles);
std::vector<Profile> export_from_json(const Json& json);

// Reads a file or a pipe of at most max_export_bytes. Messages start with the path.
std::vector<Profile> load_export(const std::string& path);

}  // namespace copyplan
