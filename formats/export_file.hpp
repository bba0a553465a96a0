#pragma once

#include "formats/profile_json.hpp"

// An export, with where it comes from.
namespace copyplan {

inline constexpr std::string_view export_format = "copyplan-profiles";

struct ExportOrigin {
  std::string host;                   // Its name. Empty in an older file.
  std::vector<std::string> imported;  // The ids of the devices whose profiles measured other hardware.
};

struct ExportFile {
  ExportOrigin origin;
  std::vector<Profile> profiles;
};

std::string write_export(std::span<const Profile> profiles, const ExportOrigin& origin);

// Leaving the series out, unchecked, takes a small part of the time.
enum class ExportParts { all, without_series };

// As load_export. Both read a gzipped file too.
ExportFile load_export_file(const std::string& path, ExportParts parts = ExportParts::all);

}  // namespace copyplan
