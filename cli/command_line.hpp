#pragma once

#include <span>
#include <string>

#include "cli/verb.hpp"

namespace copyplan::cli {

struct CommandLine {
  const Verb* verb = nullptr;  // Null only with --help or --version.
  Arguments arguments;
  std::string reply;  // To --help or --version, in place of running the verb.
};

// The words after the program's name. Throws bad_input.
CommandLine parse_command_line(std::span<const std::string> words);

}  // namespace copyplan::cli
