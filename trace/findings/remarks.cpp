#include "trace/findings/remarks.hpp"

#include <algorithm>

#include <fmt/format.h>

#include "base/text.hpp"

namespace copyplan::trace {
namespace {

constexpr std::size_t longest_title = 60;

std::string short_title(std::string_view title) {
  if (title.empty()) return "The program";
  if (title.size() <= longest_title) return std::string{title};
  std::size_t end = longest_title;
  while (end > 0 && (title[end] & 0xC0) == 0x80) --end;
  return fmt::format("{}...", title.substr(0, end));
}

std::string name_and_label(const Device& device) {
  return fmt::format("{} ({})", label_of(device), device.name);
}

void add_once(std::vector<std::string>& lines, std::string line) {
  if (std::ranges::count(lines, line) == 0) lines.push_back(std::move(line));
}

// Empty if they may be the same.
std::string difference(const TracedDevice& traced, const Device& profiled) {
  if (!traced.uuid.empty() && traced.uuid == profiled.uuid) return {};
  if (traced.name.empty()) return "The trace does not name its GPU";
  if (traced.name != profiled.name) return fmt::format("The trace is from another GPU ({})", traced.name);
  // A device that has no UUID of its own is given one by the probe, but not in a trace.
  return traced.uuid.empty() ? "" : "The trace is from another GPU of the same model";
}

}  // namespace

const ServedProfile* profile_of(const Profiles& profiles, std::size_t device) {
  return device < profiles.size() ? profiles[device].get() : nullptr;
}

Likeness likeness_of(const TracedDevice& traced, const Device& profiled) {
  const bool same = traced.name.empty() || traced.name == profiled.name || traced.uuid == profiled.uuid;
  return same ? Likeness::same_model : Likeness::other_model;
}

std::string summary_of(const Trace& trace, const Analysis& analysis) {
  const std::string ran =
      fmt::format("{} {} {}", short_title(trace.title), trace.origin == Origin::recording ? "ran" : "covers",
                  format_time(trace.wall));
  if (analysis.uploads.calls + analysis.downloads.calls == 0)
    return ran + ", and made no copy between host and device.";
  const std::size_t processes = trace.processes.size();
  std::string summary = fmt::format("{}, and {}spent {} in copies.", ran,
                                    processes > 1 ? fmt::format("its {} processes ", processes) : "",
                                    format_time(analysis.uploads.time + analysis.downloads.time));
  if (analysis.recoverable && std::ranges::any_of(analysis.findings, &Finding::fixed_by_run))
    summary += fmt::format(" `copyplan run` would save about {}.", format_time(*analysis.recoverable));
  return summary;
}

std::string provenance_of(const Profiles& profiles) {
  std::vector<std::string> probes;
  for (const auto& served : profiles) {
    if (!served) continue;
    const Profile& profile = served->profile;
    add_once(probes, fmt::format("{} {} probe of {}, {}",
                                 served->basis == Basis::imported   ? "an imported"
                                 : served->basis == Basis::borrowed ? "a borrowed"
                                                                    : "a",
                                 name_of(profile.effort), name_and_label(profile.device),
                                 format_timestamp(profile.measured_at)));
  }
  return probes.empty() ? "" : fmt::format("Priced from {}.", fmt::join(probes, "; "));
}

std::vector<std::string> notes_on_profiles(const Trace& trace, const Profiles& profiles) {
  std::vector<std::string> notes;
  for (std::size_t i = 0; i < trace.devices.size(); ++i) {
    const ServedProfile* const served = profile_of(profiles, i);
    if (!served) continue;
    const Device& device = served->profile.device;
    if (const std::string other = difference(trace.devices[i], device); !other.empty())
      add_once(notes, fmt::format("{}. The prices are this profile's: {}.", other, name_and_label(device)));
    if (served->basis == Basis::stale) {
      add_once(notes, fmt::format("The profile of {} is stale: {}.", label_of(device), served->basis_reason));
    }
  }
  return notes;
}

}  // namespace copyplan::trace
