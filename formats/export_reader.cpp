#include <algorithm>
#include <map>
#include <string_view>
#include <utility>
#include <vector>

#include <fmt/core.h>

#include "base/error.hpp"
#include "base/text.hpp"
#include "formats/input_file.hpp"
#include "formats/model_members.hpp"
#include "formats/profile_json.hpp"

namespace copyplan {
namespace {

// An export's text, divided by its brackets alone. Nearly all of it is series, and a Json of them all would
// take several times the memory that the profiles do. So they are parsed one at a time, or not at all.
struct ExportOutline {
  struct SeriesList {
    std::vector<std::string_view> items;  // No more than a profile may have.
    std::size_t count = 0;
  };

  std::vector<std::string_view> rest;        // Joined, these are the file with each of those lists empty.
  std::map<std::size_t, SeriesList> series;  // By the index of their profile.
};

// The place of the quote that ends the string, or the text's size.
std::size_t end_of_string(std::string_view text, std::size_t opening_quote) {
  std::size_t at = opening_quote + 1;
  while (at < text.size() && text[at] != '"') at += text[at] == '\\' ? 2 : 1;
  return std::min(at, text.size());
}

// Returns the place of the bracket that ends the list, or the text's size.
std::size_t split_list(std::string_view text, std::size_t start, ExportOutline::SeriesList& list) {
  const char* const data = text.data();
  const auto end_item = [&](std::size_t end) {
    if (++list.count <= most_series) list.items.push_back(text.substr(start, end - start));
    start = end + 1;
  };
  std::size_t depth = 0;
  for (std::size_t at = start, size = text.size(); at < size; ++at) {
    const char mark = data[at];
    if (mark == '"') {
      at = end_of_string(text, at);
    } else if (mark == '[' || mark == '{') {
      ++depth;
    } else if (mark == ']' || mark == '}') {
      if (depth-- > 0) continue;
      if (list.count > 0 || text.find_first_not_of(" \t\r\n", start) < at) end_item(at);
      return at;
    } else if (depth == 0 && mark == ',') {
      end_item(at);
    }
  }
  return text.size();
}

// How many brackets are open inside each.
enum Depth { in_file = 1, in_profiles, in_profile, in_series };

// Takes any text. What is malformed ends up in one of the pieces, for the parser to name.
ExportOutline outline_of_export(std::string_view text) {
  ExportOutline outline;
  std::size_t rest_from = 0;
  std::ptrdiff_t depth = 0;
  std::string_view last_string;
  bool among_profiles = false;
  std::size_t profile = 0;
  for (std::size_t at = 0; at < text.size(); ++at) {
    const char mark = text[at];
    if (mark == '"') {
      const std::size_t start = std::exchange(at, end_of_string(text, at)) + 1;
      last_string = text.substr(start, at - start);
    } else if (mark == ']' || mark == '}') {
      --depth;
    } else if (mark == ',' && depth == in_profiles) {
      ++profile;
    } else if ((mark == '[' || mark == '{') && ++depth == in_profiles) {
      among_profiles = last_string == "profiles";
      profile = 0;
    } else if (mark == '[' && depth == in_series && among_profiles && last_string == "series" &&
               profile <= most_profiles && !outline.series.contains(profile)) {
      ExportOutline::SeriesList list;
      const std::size_t end = split_list(text, at + 1, list);
      if (end == text.size()) break;
      outline.series[profile] = std::move(list);
      outline.rest.push_back(text.substr(rest_from, at + 1 - rest_from));
      rest_from = end;
      at = end - 1;
    }
  }
  outline.rest.push_back(text.substr(rest_from));
  return outline;
}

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
    Profile profile;
    read_value(item, profile, {});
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
