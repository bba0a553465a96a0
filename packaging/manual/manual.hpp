#pragma once

#include <string>

// Both are made from the tables that the command's parser reads, so neither can fall behind it.
namespace copyplan::cli {

std::string man_page();
std::string bash_completion();

}  // namespace copyplan::cli
