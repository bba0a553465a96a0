#include "cli/trace_profiles.hpp"

#include <algorithm>
#include <tuple>

#include <fmt/core.h>

#include "cli/source.hpp"

namespace copyplan::cli {
namespace {

// What a CPU does with a copy says nothing of a GPU, so it stands in for none unless the user brought it.
const Device& most_similar(const std::vector<Device>& devices, const trace::TracedDevice& traced,
                           SourceKind source) {
  const auto likeness = [&](const Device& device) {
    return std::tuple{device.name == traced.name || device.uuid == traced.uuid,
                      device.kind != DeviceKind::cpu, device.api == traced.api.value_or(Api::cuda),
                      device.uuid == traced.uuid};
  };
  const Device& best = *std::ranges::max_element(devices, {}, likeness);
  if (best.kind == DeviceKind::cpu && !std::get<0>(likeness(best)) && source != SourceKind::file)
    throw Exception{Failure::no_such_device, "this host has no GPU"};
  return best;
}

std::vector<bool> devices_in_use(const trace::Trace& trace) {
  std::vector<bool> used(trace.devices.size());
  for (const trace::Group& group : trace.groups) used[group.device] = used[group.device] || group.bytes > 0;
  return used;
}

}  // namespace

TraceProfiles profiles_for(const trace::Trace& trace, const Arguments& arguments) {
  TraceProfiles found{.profiles = trace::Profiles(trace.devices.size())};
  const std::vector<bool> used = devices_in_use(trace);
  std::optional<Source> source;
  for (std::size_t i = 0; i < used.size(); ++i) {
    if (!used[i]) continue;
    try {
      if (!source) source.emplace(arguments);
      const std::string selector = arguments.has("--device")
                                       ? arguments.text("--device")
                                       : most_similar(source->devices(), trace.devices[i], source->kind()).id;
      found.profiles[i] = source->served_here(selector);
    } catch (const std::exception& error) {
      const std::string problem = fmt::format(
          "There is no profile to take prices from: {}. Name an export with --profile.", error.what());
      if (std::ranges::count(found.problems, problem) == 0) found.problems.push_back(problem);
    }
  }
  return found;
}

}  // namespace copyplan::cli
