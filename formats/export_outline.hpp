#pragma once

#include <map>
#include <string_view>
#include <vector>

namespace copyplan {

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

// Takes any text. What is malformed ends up in one of the pieces, for the parser to name.
ExportOutline outline_of_export(std::string_view text);

}  // namespace copyplan
