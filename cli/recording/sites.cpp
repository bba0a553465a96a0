#include "cli/recording/sites.hpp"

#include <optional>
#include <span>

#include <fmt/core.h>

#include "cli/recording/native_lines.hpp"

namespace copyplan::cli {
namespace {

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
    if (static_cast<std::size_t>(row.framework) < names_of(row.framework).size())
      sites[index].framework = row.framework;
  }
  return sites;
}

}  // namespace copyplan::cli
