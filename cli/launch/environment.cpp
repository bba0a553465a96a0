#include "cli/launch/environment.hpp"

#include <algorithm>
#include <cstdlib>
#include <vector>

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

}  // namespace

void set_variable(const char* name, const std::string& value) { setenv(name, value.c_str(), 1); }

void restore_callers_environment() {
  constexpr const char* note = "COPYPLAN_CALLERS_LIBRARY_PATH";  // "=VALUE", or empty if it was not set.
  const char* saved = std::getenv(note);
  if (saved == nullptr) return;
  if (*saved == '=') {
    set_variable("LD_LIBRARY_PATH", saved + 1);
  } else {
    unsetenv("LD_LIBRARY_PATH");
  }
  unsetenv(note);
}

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

void add_to_preload(const std::filesystem::path& library) {
  std::vector<std::string> libraries = preloaded_libraries();
  const auto found = std::ranges::find_if(
      libraries, [&](const std::filesystem::path& entry) { return entry.filename() == library.filename(); });
  // Ours goes last, since some libraries, such as ASan's, must be first.
  (found == libraries.end() ? libraries.emplace_back() : *found) = library;
  set_variable("LD_PRELOAD", joined(libraries, ":"));
}

void allow_preload_before_asan() {
  const char* const given = std::getenv("ASAN_OPTIONS");
  set_variable("ASAN_OPTIONS",
               "verify_asan_link_order=0" + (given != nullptr ? ':' + std::string{given} : ""));
}

}  // namespace copyplan::cli
// NOLINTEND(concurrency-mt-unsafe)
