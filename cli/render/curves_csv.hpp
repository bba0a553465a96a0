#pragma once

#include <span>
#include <string>
#include <string_view>

#include "planner/model/profile.hpp"

namespace copyplan::cli {

// A heading, and a line for each measured point.
std::string curves_csv(const Device& device, std::span<const Series* const> selected);

// Foreign text as one field that stays text, in a spreadsheet and on a terminal.
std::string csv_text(std::string_view text);

}  // namespace copyplan::cli
