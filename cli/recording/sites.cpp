#include "cli/recording/recording.hpp"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <cstdlib>
#include <filesystem>
#include <map>
#include <optional>
#include <set>
#include <span>
#include <sstream>

#include <fmt/core.h>

#include "cli/launch/launch.hpp"

namespace copyplan::cli {
namespace {

// For each offset, its place in the source and then those that it was inlined into.
using NativeLines = std::map<std::uint64_t, std::vector<trace::Site>>;

// Empty if it cannot be run.
std::string output_of(std::vector<std::string> words) {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) return {};
  std::vector<char*> argv(words.size() + 1);
  std::ranges::transform(words, argv.begin(), [](std::string& word) { return word.data(); });
  posix_spawn_file_actions_t actions{};
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
  posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, "/dev/null", O_WRONLY, 0);
  pid_t child = 0;
  const bool started = posix_spawnp(&child, argv.front(), &actions, nullptr, argv.data(), environ) == 0;
  posix_spawn_file_actions_destroy(&actions);
  close(ends[1]);
  std::string output;
  std::array<char, 4096> chunk{};
  for (ssize_t count = 0; (count = read(ends[0], chunk.data(), chunk.size())) > 0;)
    output.append(chunk.data(), static_cast<std::size_t>(count));
  close(ends[0]);
  if (started) waitpid(child, nullptr, 0);
  return output;
}

// "void ns::load<int>(char const*) const" becomes "ns::load".
std::string short_function_name(std::string_view name) {
  constexpr std::string_view anonymous = "(anonymous namespace)::";
  std::string kept;
  for (int depth = 0; !name.empty(); name.remove_prefix(1)) {
    if (name.starts_with(anonymous)) name.remove_prefix(anonymous.size());
    if (name.empty() || (depth == 0 && name.front() == '(')) break;
    if (name.front() == '<') ++depth;
    if (depth == 0) kept += name.front();
    if (name.front() == '>' && depth > 0) --depth;
  }
  return kept.substr(kept.rfind(' ') + 1);
}

// `position` is "FILE:LINE", with "?" for what is not known.
trace::Site place_from(const std::string& function, const std::string& position) {
  const std::size_t colon = position.rfind(':');
  const auto line = static_cast<std::uint32_t>(std::strtoul(position.c_str() + (colon + 1), nullptr, 10));
  return {.file = line > 0 ? position.substr(0, colon) : "",
          .line = line,
          .function = function == "??" ? "" : short_function_name(function)};
}

// Asks addr2line. An offset is left out if the module has no symbols, or addr2line is not installed. Without
// debugging information, `file` is empty.
NativeLines look_up_lines(const std::string& module, const std::set<std::uint64_t>& offsets) {
  if (std::error_code ignored; !std::filesystem::is_regular_file(module, ignored)) return {};
  std::vector<std::string> command{"addr2line", "--addresses", "--demangle", "--functions",
                                   "--inlines", "-e",          module};
  for (const std::uint64_t offset : offsets) command.push_back(fmt::format("{:#x}", offset));
  // In a stripped module it names the nearest exported function, which is mostly another.
  const bool has_names = has_symbol_table(module);

  NativeLines lines;
  std::istringstream output{output_of(std::move(command))};
  std::uint64_t offset = 0;
  for (std::string first, position; std::getline(output, first);) {
    if (first.starts_with("0x")) {
      offset = std::strtoull(first.c_str(), nullptr, 16);
    } else if (std::getline(output, position)) {
      trace::Site place = place_from(first, position);
      if (place.line > 0 || (has_names && !place.function.empty())) lines[offset].push_back(std::move(place));
    }
  }
  return lines;
}

// Whether the place lies in a vendor's or the compiler's code that was linked into the program.
bool is_runtime_code(const trace::Site& place) {
  constexpr auto functions = std::to_array<std::string_view>(
      {"cudart::", "libcudart", "__cudart", "__device_stub", "cl::", "std::", "thrust::", "cub::", "_start"});
  constexpr auto folders =
      std::to_array<std::string_view>({"/usr/include/", "/include/c++/", "/include/CL/", "/cuda_runtime"});
  const std::string& name = place.function;
  const bool is_cuda_call = place.line == 0 && name.starts_with("cuda") && name.size() > 4 &&
                            std::isupper(static_cast<unsigned char>(name[4])) != 0;
  return is_cuda_call ||
         std::ranges::any_of(functions, [&](auto start) { return name.starts_with(start); }) ||
         std::ranges::any_of(folders, [&](auto part) { return place.file.find(part) != std::string::npos; });
}

using intercept::record::NativeFrame;
using intercept::record::SiteRow;
using intercept::record::Tables;

struct LoadedModule {
  std::string path;
  std::set<std::uint64_t> offsets;
  NativeLines lines;
};
using LoadedModules = std::map<std::size_t, LoadedModule>;

std::span<const NativeFrame> frames_of(const SiteRow& row) {
  return {row.frames.data(), row.ready ? std::min<std::size_t>(row.depth, row.frames.size()) : 0};
}

LoadedModules modules_in(const Tables& tables) {
  LoadedModules modules;
  for (const SiteRow& row : tables.sites) {
    for (const NativeFrame& frame : frames_of(row)) modules[frame.module].offsets.insert(frame.offset);
  }
  for (auto& [index, module] : modules) {
    if (index >= tables.modules.size() || !tables.modules[index].ready) continue;
    module.path = recorded_text(tables.modules[index].path);
    module.lines = look_up_lines(module.path, module.offsets);
  }
  return modules;
}

trace::Site best_place(std::span<const NativeFrame> frames, LoadedModules& modules) {
  std::optional<trace::Site> named;
  for (const NativeFrame& frame : frames) {
    LoadedModule& module = modules[frame.module];
    for (const trace::Site& place : module.lines[frame.offset]) {
      if (is_runtime_code(place)) continue;
      if (place.line > 0) return place;
      if (!named) named = {.file = module.path, .function = place.function};
    }
  }
  const std::uint64_t offset = frames.front().offset;
  return named.value_or(
      trace::Site{.file = modules[frames.front().module].path, .function = fmt::format("{:#x}", offset)});
}

}  // namespace

std::vector<trace::Site> recorded_sites(const Tables& tables) {
  LoadedModules modules = modules_in(tables);
  std::vector<trace::Site> sites(tables.sites.size());
  for (std::size_t index = 0; index < sites.size(); ++index) {
    const SiteRow& row = tables.sites[index];
    if (!row.ready) continue;
    const auto frames = frames_of(row);
    sites[index] = frames.empty()
                       ? trace::Site{recorded_text(row.file), row.line, recorded_text(row.function)}
                       : best_place(frames, modules);
    sites[index].via = recorded_text(row.via);
    sites[index].callee = recorded_text(row.callee);
    if (static_cast<std::size_t>(row.framework) < names_of(row.framework).size())
      sites[index].framework = row.framework;
  }
  return sites;
}

}  // namespace copyplan::cli
