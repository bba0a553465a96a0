#include <algorithm>

#include <fmt/core.h>

#include "base/error.hpp"
#include "base/text.hpp"
#include "formats/export_outline.hpp"
#include "formats/input_file.hpp"
#include "formats/model_members.hpp"
#include "formats/profile_json.hpp"

namespace copyplan {
namespace {

// Of one series, and of all that is no series. The largest that copyplan writes has under half as many.
constexpr std::size_t most_export_values = 250'000;
constexpr JsonLimits export_limits{.max_size = max_export_bytes};

void check_export_header(const Json& json) {
  const Field field{json};
  const auto format = json.is_object() ? field.find("format") : std::nullopt;
  if (!format || !format->is_text() || format->text() != export_format) {
    field.refuse(fmt::format("not a file of `copyplan export`: it lacks \"format\": \"{}\"", export_format));
  }
  const Field schema = field["schema"];
  if (const auto version = schema.whole(1); version > export_version) {
    schema.refuse(fmt::format("a newer copyplan wrote this file (schema {}); this one reads up to {}",
                              version, export_version));
  }
}

std::vector<Series> read_outlined_series(std::string_view text, const ExportOutline::SeriesList& list,
                                         std::size_t profile) {
  std::vector<Series> all;
  all.reserve(list.items.size());
  SeriesReader reader;
  for (std::size_t i = 0; i < list.items.size(); ++i) {
    // Under its path as the key, so that messages name its place in the file.
    Json holder = Json::object();
    const JsonReleaser releaser{holder};
    Json& item = holder[fmt::format("profiles[{}].series[{}]", profile, i)];
    item = parse_json_parts(text, {&list.items[i], 1}, export_limits, most_export_values);
    reader.add({holder, item}, all);
  }
  return all;
}

ExportFile read_export_file(std::string_view text, ExportParts parts) {
  if (text.starts_with("SQLite format 3")) {
    throw Exception{Failure::bad_input, "it is a database, not an exported profile; name it with --db"};
  }
  const ExportOutline outline = outline_of_export(text);
  Json json = parse_json_parts(text, outline.rest, export_limits, most_export_values);
  const JsonReleaser releaser{json};
  check_export_header(json);
  const Field field{json};
  ExportFile file;
  read_value(field, file.origin, {});
  for (const Field& item : field["profiles"].items(most_profiles)) {
    Profile profile = read_profile(item);
    if (const auto list = outline.series.find(file.profiles.size());
        list != outline.series.end() && parts == ExportParts::all) {
      if (const std::size_t count = list->second.count; count > most_series)
        item["series"].refuse(fmt::format("it has {} items, and the limit is {}", count, most_series));
      profile.series = read_outlined_series(text, list->second, list->first);
    }
    if (profile.series.empty() && parts == ExportParts::all)
      item["series"].refuse("the profile has no series that this version knows");
    const auto same_device = [&](const Profile& other) { return other.device.id == profile.device.id; };
    if (std::ranges::any_of(file.profiles, same_device))
      item.refuse("the device " + in_quotes(profile.device.id) + " has a profile already");
    file.profiles.push_back(std::move(profile));
  }
  return file;
}

}  // namespace

std::vector<Profile> read_export(std::string_view text) {
  return read_export_file(text, ExportParts::all).profiles;
}

ExportFile load_export_file(const std::string& path, ExportParts parts) {
  try {
    return read_export_file(InputFile{path}.read_all(max_export_bytes), parts);
  } catch (const Exception& error) {
    throw Exception{error.failure(), fmt::format("{}: {}", printable(path), error.what())};
  } catch (const std::bad_alloc&) {
    throw Exception{Failure::failed, printable(path) + ": there is not enough memory to read it"};
  }
}

std::vector<Profile> load_export(const std::string& path) { return load_export_file(path).profiles; }

}  // namespace copyplan
