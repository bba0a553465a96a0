#include "cli/launch/launch.hpp"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <string>
#include <vector>

#include <fmt/core.h>

#include "base/error.hpp"
#include "cli/render/output.hpp"
#include "client/source.hpp"

// NOLINTBEGIN(concurrency-mt-unsafe): a verb that starts a program has one thread.
namespace copyplan::cli {
namespace {

std::vector<std::string> preloaded_libraries() {
  std::vector<std::string> libraries;
  const char* list = std::getenv("LD_PRELOAD");
  for (std::string_view rest = list != nullptr ? list : ""; !rest.empty();) {
    const std::string_view entry = rest.substr(0, rest.find_first_of(" :"));
    if (!entry.empty()) libraries.emplace_back(entry);
    rest.remove_prefix(std::min(entry.size() + 1, rest.size()));
  }
  return libraries;
}

// Adds the library after those that LD_PRELOAD names already, in the place of any other of its name.
void add_to_preload(const std::filesystem::path& library) {
  std::vector<std::string> libraries = preloaded_libraries();
  const auto found = std::ranges::find_if(
      libraries, [&](const std::filesystem::path& entry) { return entry.filename() == library.filename(); });
  // Ours goes last, since some libraries, such as ASan's, must be first.
  (found == libraries.end() ? libraries.emplace_back() : *found) = library;
  set_variable("LD_PRELOAD", joined(libraries, ":"));
}

// Puts the option in front of those in ASAN_OPTIONS, so that the user's still win.
void allow_preload_before_asan() {
  const char* const given = std::getenv("ASAN_OPTIONS");
  set_variable("ASAN_OPTIONS",
               "verify_asan_link_order=0" + (given != nullptr ? ':' + std::string{given} : ""));
}

namespace fs = std::filesystem;

fs::path library_folder(const char* name) {
  const fs::path prefix = fs::read_symlink("/proc/self/exe").parent_path().parent_path();
  // The build tree and the wheel have it in lib/.
  for (const fs::path& folder : {prefix / COPYPLAN_PRELOAD_FOLDER, prefix / "lib"}) {
    if (access((folder / name).c_str(), R_OK) == 0) return folder;
  }
  throw Exception{Failure::failed, fmt::format("{} is missing from {}", name, prefix.string())};
}

// The loader splits the list at spaces and colons and expands "$LIB", and nothing escapes them.
bool fits_in_preload(const fs::path& path) {
  return path.is_absolute() && path.native().find_first_of(" :$") == std::string::npos;
}

// The longest-lived first: a job may start children for weeks.
std::vector<fs::path> folders_for_links() {
  std::vector<fs::path> folders;
  const auto add = [&](const char* variable, const char* below) {
    if (const char* value = secure_getenv(variable)) folders.push_back(fs::path{value} / below);
  };
  add("XDG_CACHE_HOME", "copyplan/preload");
  add("HOME", ".cache/copyplan/preload");
  add("XDG_RUNTIME_DIR", "copyplan-preload");
  folders.emplace_back(fmt::format("/tmp/copyplan-preload-{}", geteuid()));
  return folders;
}

// Only this user may be able to write to the folder, since its contents are loaded into the program.
bool make_own_folder(const fs::path& folder) {
  std::error_code ignored;
  fs::create_directories(folder.parent_path(), ignored);
  mkdir(folder.c_str(), 0755);
  struct stat status {};
  return lstat(folder.c_str(), &status) == 0 && S_ISDIR(status.st_mode) && status.st_uid == geteuid() &&
         (status.st_mode & (S_IWGRP | S_IWOTH)) == 0;
}

// Links to the whole folder, since the preloaded library loads another one from beside itself.
fs::path link_to(const fs::path& target) {
  for (const fs::path& folder : folders_for_links()) {
    if (!fits_in_preload(folder) || !make_own_folder(folder)) continue;
    fs::path link = folder / fmt::format("{:016x}", fs::hash_value(target));
    std::error_code ignored;  // An earlier run may have made it.
    fs::create_directory_symlink(target, link, ignored);
    if (fs::read_symlink(link, ignored) == target) return link;
  }
  throw Exception{Failure::failed,
                  fmt::format("LD_PRELOAD cannot name {}, and no link to it can be made in XDG_CACHE_HOME",
                              target.string())};
}

// A path that LD_PRELOAD can hold.
fs::path preload_library(const char* name) {
  const fs::path folder = library_folder(name);
  return (fits_in_preload(folder) ? folder : link_to(folder)) / name;
}

}  // namespace

void set_variable(const char* name, const std::string& value) { setenv(name, value.c_str(), 1); }

void pass_source_on(const Arguments& arguments) {
  const client::SourceOptions given{arguments.text("--socket"), arguments.text("--db"),
                                    arguments.text("--profile")};
  if ((given.socket + given.database + given.profile).empty()) return;
  // An option wins over every variable, and holds wherever the program goes.
  const client::SourceLocation source = client::locate_source(given);
  for (const char* variable : client::source_variables) unsetenv(variable);
  set_variable(client::source_variables.at(static_cast<std::size_t>(source.kind)),
               std::filesystem::absolute(source.path));
}

void preload_into(const std::string& program, const char* library) {
  const auto obstacle = obstacle_in(program);
  if (obstacle && obstacle->is_asan_check) {
    allow_preload_before_asan();
  } else if (obstacle) {
    print_notice(obstacle->reason + ", so it cannot be entered and runs as it is");
    if (obstacle->rejects_preload) return;
  }
  try {
    add_to_preload(preload_library(library));
  } catch (const std::exception& error) {
    print_notice(fmt::format("{}; the program runs as it is", error.what()));
  }
}

}  // namespace copyplan::cli
// NOLINTEND(concurrency-mt-unsafe)
