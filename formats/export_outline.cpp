#include "formats/export_outline.hpp"

#include <utility>

#include "formats/model_members.hpp"

namespace copyplan {
namespace {

// How many brackets are open inside each.
enum Depth { in_file = 1, in_profiles, in_profile, in_series };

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

}  // namespace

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

}  // namespace copyplan
