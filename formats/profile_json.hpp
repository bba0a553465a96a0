#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "formats/json.hpp"
#include "planner/model/profile.hpp"

// These readers skip the keys, series and strategies that a later version added, and check all the rest.
namespace copyplan {

Json device_to_json(const Device& device);

// Times keep five significant digits.
Json profile_to_json(const Profile& profile);
Profile profile_from_json(const Json& json);

Json served_to_json(const ServedProfile& served);
ServedProfile served_from_json(const Json& json);

// The file of `export`, `import` and `--profile`, with one series on each line.
inline constexpr std::string_view export_format = "copyplan-profiles";
inline constexpr int export_version = 1;
inline constexpr Bytes max_export_bytes = 32 * MiB;

struct ExportOrigin {
  std::string host;                   // Its name. Empty in an older file.
  std::vector<std::string> imported;  // The ids of the devices whose profiles measured other hardware.
};

struct ExportFile {
  ExportOrigin origin;
  std::vector<Profile> profiles;
};

std::string write_export(std::span<const Profile> profiles, const ExportOrigin& origin = {});
std::vector<Profile> read_export(std::string_view text);

// Leaving the series out, unchecked, takes a small part of the time.
enum class ExportParts { all, without_series };

// Both read a file or a pipe, gzipped or not, of at most max_export_bytes. Messages start with the path.
ExportFile load_export_file(const std::string& path, ExportParts parts = ExportParts::all);
std::vector<Profile> load_export(const std::string& path);

}  // namespace copyplan
