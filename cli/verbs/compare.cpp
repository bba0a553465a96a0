#include <algorithm>

#include <fmt/core.h>

#include "base/text.hpp"
#include "cli/render/output.hpp"
#include "cli/verb.hpp"
#include "formats/members.hpp"
#include "formats/profile_json.hpp"
#include "service/health/fleet.hpp"
#include "service/health/record.hpp"

namespace copyplan {

void members(MemberWriter& out, const FleetGroup& group) {
  const Device& device = group.members.front()->profile.device;
  out.member("api", device.api);
  out.member("name", device.name);
  out.member("cpu", group.cpu);
  out.member("link", group.link);
  out.member("devices", group.members.size());
  out.member("hosts", group.hosts);
  out.member("h2d_bytes_per_second", group.upload_bytes_per_second);
  out.member("d2h_bytes_per_second", group.download_bytes_per_second);
}

void members(MemberWriter& out, const Shortfall& shortfall) {
  out.member("rate", shortfall.kind->name);
  out.member("bytes_per_second", shortfall.bytes_per_second);
  out.member("peers_bytes_per_second", shortfall.peers_bytes_per_second);
  out.member("share", shortfall.share());
}

void members(MemberWriter& out, const TrailingDevice& trailing) {
  const Profile& profile = trailing.device->profile;
  out.member("host", trailing.device->host);
  out.member("file", trailing.device->file);
  out.member("device", label_of(profile.device));
  out.member("device_id", profile.device.id);
  out.member("pci_address", profile.device.pci_address);
  out.member("measured_at", profile.measured_at);
  out.member("group", trailing.group);
  out.member("share", trailing.shortfalls.front().share());
  out.member("shortfalls", trailing.shortfalls);
  out.member("differences", trailing.differences);
}

}  // namespace copyplan

namespace copyplan::cli {
namespace {

struct Fleet {
  std::vector<FleetDevice> devices;
  std::vector<std::string> left_out;
  std::vector<std::string> errors;
};

void add_export(Fleet& fleet, const std::string& path) {
  ExportFile file = load_export_file(path == "-" ? "/dev/stdin" : path, ExportParts::without_series);
  if (file.profiles.empty()) throw Exception{Failure::bad_input, printable(path) + ": it holds no profile"};
  for (Profile& profile : file.profiles) {
    const bool imported = std::ranges::count(file.origin.imported, profile.device.id) > 0;
    if (imported || rate_of(profile.readings, Direction::h2d) == 0 ||
        rate_of(profile.readings, Direction::d2h) == 0) {
      fleet.left_out.push_back(fmt::format("{} of {}: its profile {}", label_of(profile.device), path,
                                           imported ? "was measured on other hardware" : "has no rates"));
      continue;
    }
    fleet.devices.push_back({file.origin.host.empty() ? path : file.origin.host, path, std::move(profile)});
  }
}

// A few of many hosts may well have failed to export, and the others are still worth comparing.
Fleet read_fleet(const std::vector<std::string>& paths) {
  Fleet fleet;
  for (const std::string& path : paths) {
    try {
      add_export(fleet, path);
    } catch (const Exception& error) {
      print_notice(error.what());
      fleet.errors.emplace_back(error.what());
    }
  }
  return fleet;
}

void print_as_json(const Fleet& fleet, const FleetComparison& comparison) {
  print_json({{"ok", comparison.trailing.empty() && fleet.errors.empty()},
              {"devices", fleet.devices.size()},
              {"groups", json_of(comparison.groups, all_digits)},
              {"trailing", json_of(comparison.trailing, all_digits)},
              {"left_out", fleet.left_out},
              {"errors", fleet.errors}});
}

void print_groups(const FleetComparison& comparison) {
  Table table{{"Model", "API", "Link", ">Devices", ">Hosts", ">Up", ">Down", "CPU"}};
  for (const FleetGroup& group : comparison.groups) {
    const Device& device = group.members.front()->profile.device;
    table.add({device.name, std::string{name_of(device.api)}, group.link, format_count(group.members.size()),
               format_count(group.hosts), format_rate(group.upload_bytes_per_second),
               format_rate(group.download_bytes_per_second), group.cpu});
  }
  table.print();
}

void print_trailing(const TrailingDevice& trailing) {
  const Profile& profile = trailing.device->profile;
  const std::string& address = profile.device.pci_address;
  print_line(fmt::format("{} {}{}{} is at {:.0f}% of its peers", trailing.device->host,
                         title_of(profile.device), address.empty() ? "" : " at ", address,
                         100 * trailing.shortfalls.front().share()));
  for (const Shortfall& each : trailing.shortfalls) {
    print_line(fmt::format("  {} against {} {}", format_rate(each.bytes_per_second),
                           format_rate(each.peers_bytes_per_second), each.kind->words));
  }
  for (const std::string& difference : trailing.differences) print_wrapped("  ", difference);
  print_line(
      fmt::format("  probed at {}, in {}", format_timestamp(profile.measured_at), trailing.device->file));
  print_line();
}

void print_as_text(const Fleet& fleet, const FleetComparison& comparison) {
  for (const std::string& line : fleet.left_out) print_notice("leaving out " + line);
  if (fleet.devices.empty()) return;
  print_groups(comparison);
  print_line();
  for (const TrailingDevice& each : comparison.trailing) print_trailing(each);
  std::string summary = fmt::format("Trailing: {} of {}.", format_count(comparison.trailing.size()),
                                    counted(fleet.devices.size(), "device"));
  const auto is_alone = [](const FleetGroup& group) { return group.members.size() == 1; };
  if (const auto alone = std::ranges::count_if(comparison.groups, is_alone); alone > 0)
    summary += fmt::format(" Without a peer: {}.", alone);
  if (!fleet.errors.empty()) summary += fmt::format(" Not read: {}.", counted(fleet.errors.size(), "file"));
  print_line(summary);
}

int run_compare(const Arguments& arguments) {
  const Fleet fleet = read_fleet(arguments.all("EXPORT"));
  const FleetComparison comparison = compare_fleet(fleet.devices);
  arguments.json() ? print_as_json(fleet, comparison) : print_as_text(fleet, comparison);
  if (!fleet.errors.empty()) return static_cast<int>(Failure::bad_input);
  return comparison.trailing.empty() ? 0 : static_cast<int>(Failure::failed);
}

}  // namespace

Verb compare_verb() {
  return {
      .name = "compare",
      .summary = "Name the devices of a fleet that trail their peers",
      .description =
          "Reads the exports of any number of hosts, and groups like devices. It names each GPU whose large "
          "copies reach under 85% of its group's upper quartile, and says what else differs about it. The "
          "exit code is then 1. It is 2 if a file could not be read, though the others are still compared.",
      .options = {{.name = "EXPORT",
                   .help = "Files that export wrote, gzipped or not.",
                   .required = true,
                   .repeats = true}},
      .examples = {{"With one export from each host", "copyplan compare exports/*.json"}},
      .run = run_compare,
  };
}

}  // namespace copyplan::cli
