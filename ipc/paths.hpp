#pragma once

#include <pwd.h>
#include <unistd.h>

#include <array>
#include <cstdlib>
#include <string>

#include "base/error.hpp"

namespace copyplan {

inline constexpr const char* system_config_path = "/etc/copyplan/copyplan.yaml";

// Empty if it is not set, or if the program is setuid.
inline std::string variable_or_empty(const char* name) {
  const char* value = secure_getenv(name);
  return value == nullptr ? "" : value;
}

// /run/copyplan/copyplan.sock, unless COPYPLAN_SYSTEM_SOCKET moves it. Where nothing listens there, callers
// fall back on the user's database.
inline std::string system_socket_path() {
  const std::string moved = variable_or_empty("COPYPLAN_SYSTEM_SOCKET");
  return moved.empty() ? "/run/copyplan/copyplan.sock" : moved;
}

inline std::string home_folder() {
  if (std::string home = variable_or_empty("HOME"); !home.empty()) return home;
  passwd entry{};
  passwd* found = nullptr;
  std::array<char, 16384> text{};
  if (getpwuid_r(geteuid(), &entry, text.data(), text.size(), &found) == 0 && found != nullptr) {
    return entry.pw_dir;
  }
  throw Exception{Failure::failed, "this user has no home folder for a database: set XDG_STATE_HOME"};
}

// copyplan/copyplan.db under XDG_STATE_HOME, else under ~/.local/state. Creates nothing. Throws failed if the
// user has no home.
inline std::string user_database_path() {
  // The XDG specification says to ignore a relative path.
  const std::string state = variable_or_empty("XDG_STATE_HOME");
  const std::string folder = state.starts_with('/') ? state : home_folder() + "/.local/state";
  return folder + "/copyplan/copyplan.db";
}

}  // namespace copyplan
