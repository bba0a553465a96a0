#include "ipc/paths.hpp"

#include <pwd.h>
#include <unistd.h>

#include <array>
#include <cstdlib>

#include "base/error.hpp"

namespace copyplan {
namespace {

std::optional<std::string> variable(const char* name) {
  const char* value = secure_getenv(name);
  if (value == nullptr || *value == '\0') return std::nullopt;
  return value;
}

std::string home_folder() {
  if (auto home = variable("HOME")) return *home;
  passwd entry{};
  passwd* found = nullptr;
  std::array<char, 16384> text{};
  if (getpwuid_r(geteuid(), &entry, text.data(), text.size(), &found) == 0 && found != nullptr) {
    return entry.pw_dir;
  }
  throw Exception{Failure::failed, "this user has no home folder for a database: set XDG_STATE_HOME"};
}

}  // namespace

std::string system_socket_path() {
  return variable("COPYPLAN_SYSTEM_SOCKET").value_or("/run/copyplan/copyplan.sock");
}

std::optional<std::string> named_socket_path() { return variable("COPYPLAN_SOCKET"); }
std::optional<std::string> named_database_path() { return variable("COPYPLAN_DB"); }
std::optional<std::string> named_profile_path() { return variable("COPYPLAN_PROFILE"); }

std::string user_database_path() {
  // The XDG specification says to ignore a relative path.
  const auto state = variable("XDG_STATE_HOME");
  const std::string folder = state && state->starts_with('/') ? *state : home_folder() + "/.local/state";
  return folder + "/copyplan/copyplan.db";
}

}  // namespace copyplan
