#pragma once

#include <filesystem>
#include <string>

#include "cli/arguments.hpp"

// The environment that the program will inherit is this process's own, so these change it in place.
namespace copyplan::cli {

void set_variable(const char* name, const std::string& value);

// Takes back what the wheel's launcher changed in order to start this command.
void restore_callers_environment();

// Turns --socket, --db or --profile into its variable.
void pass_source_on(const Arguments& arguments);

// Adds the library after those that LD_PRELOAD names already, in the place of any other of its name.
void add_to_preload(const std::filesystem::path& library);

// Puts the option in front of those in ASAN_OPTIONS, so that the user's still win.
void allow_preload_before_asan();

}  // namespace copyplan::cli
