#pragma once

#include <string>

namespace copyplan {

inline constexpr const char* system_config_path = "/etc/copyplan/copyplan.yaml";

// /run/copyplan/copyplan.sock, unless COPYPLAN_SYSTEM_SOCKET moves it. Where nothing listens there, callers
// fall back on the user's database.
std::string system_socket_path();

// Empty if it is not set, or if the program is setuid.
std::string variable_or_empty(const char* name);

// copyplan/copyplan.db under XDG_STATE_HOME, else under ~/.local/state. Creates nothing. Throws failed if the
// user has no home.
std::string user_database_path();

}  // namespace copyplan
