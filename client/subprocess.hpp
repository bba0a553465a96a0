#pragma once

#include <chrono>
#include <string>
#include <vector>

#include "base/error.hpp"

namespace copyplan::client {

// Ctrl-C has ended the command. It reaches the whole process group, so the caller is about to stop too.
struct Interrupted : Exception {
  Interrupted() : Exception{Failure::failed, "the probe was interrupted"} {}
};

// Runs the copyplan command, and returns its standard output. Its exit code and its standard error become
// an Exception.
std::string output_of(std::vector<std::string> arguments, std::vector<std::string> environment,
                      std::chrono::seconds timeout);

}  // namespace copyplan::client
