#include "cli/render/status_text.hpp"

#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include "base/text.hpp"
#include "cli/render/output.hpp"
#include "ipc/service_json.hpp"

namespace copyplan::cli {
namespace {

std::string age_of(Timestamp time) {
  const auto age = std::chrono::floor<std::chrono::seconds>(std::chrono::system_clock::now()) - time;
  if (age < -std::chrono::minutes{1}) return "in the future";
  return age.count() <= 0 ? "just now" : format_time(age) + " ago";
}

void print_service(const Status& status, const Source& source) {
  if (source.kind() != SourceKind::daemon) {
    print_line("No daemon is in use: answers come from " + source.describe());
    return;
  }
  const Counters& count = status.counters;
  print_line(fmt::format("copypland {} at {}, started {}", status.version, source.path(),
                         age_of(status.started_at)));
  Table table{{"", ""}};
  table.add({"Database", status.database});
  table.add({"Served", fmt::format("{}, {}, {}", counted(count.requests, "request"),
                                   counted(count.plans, "plan"), counted(count.errors, "error"))});
  table.add({"Connections", fmt::format("{}, {} refused", format_count(count.connections),
                                        format_count(count.refused_connections))});
  table.add({"Probes",
             fmt::format("{}, {} failed", format_count(count.probes), format_count(count.failed_probes))});
  table.print("  ");
}

void print_device_status(const DeviceStatus& entry) {
  std::string state{name_of(entry.state)};
  if (entry.state == DeviceState::probing) state += fmt::format(", {:.0f}% done", entry.progress * 100);
  if (entry.failures > 1) state += fmt::format(", after {} failed probes in a row", entry.failures);
  print_line();
  print_line(title_of(entry.device));
  print_wrapped("  State    ", entry.reason.empty() ? state : state + ": " + entry.reason);
  if (!entry.profile) {
    print_line("  Profile  none");
    return;
  }
  const ProfileSummary& profile = *entry.profile;
  print_line(fmt::format("  Profile  {} probe of {}, {}", name_of(profile.effort),
                         format_timestamp(profile.measured_at), age_of(profile.measured_at)));
  if (profile.basis != Basis::measured) {
    print_wrapped("           ", fmt::format("{}: {}", name_of(profile.basis), profile.basis_reason));
  }
}

}  // namespace

void print_status(const Status& status, const Source& source, bool json) {
  if (json) {
    source.print_json(service_status_to_json(status));
    return;
  }
  print_service(status, source);
  for (const DeviceStatus& entry : status.devices) print_device_status(entry);

  std::vector<std::string> notes;
  if (status.discovering) notes.emplace_back("The daemon is still looking for devices.");
  if (!status.discovering && status.devices.empty())
    notes.emplace_back("No CUDA or OpenCL device was found.");
  if (!status.storage_problem.empty())
    notes.push_back("Profiles are held in memory alone: " + status.storage_problem);
  notes.insert(notes.end(), status.notices.begin(), status.notices.end());
  notes.insert(notes.end(), status.problems.begin(), status.problems.end());
  if (!notes.empty()) print_line();
  for (const std::string& note : notes) print_wrapped("Note: ", note);
}

}  // namespace copyplan::cli
