#pragma once

#include <optional>
#include <string>

namespace copyplan {

// The command line. Its paths override the configuration's.
struct DaemonOptions {
  std::optional<std::string> config;
  std::optional<std::string> socket;
  std::optional<std::string> database;
};

// Serves until SIGTERM or SIGINT. Throws if it cannot start.
void run_daemon(const DaemonOptions& options);

}  // namespace copyplan
