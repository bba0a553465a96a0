#include "service/probe_runner.hpp"

#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <fstream>
#include <thread>

#include <fmt/core.h>

#include "base/text.hpp"
#include "transfer/host/topology.hpp"

namespace copyplan {
namespace {

// A desktop alone stays below this.
constexpr int most_idle_load = 50;
// The driver averages the load over up to a second, so it may still be that of our last worker.
constexpr std::chrono::milliseconds load_period{1100};

std::string field_of(int pid, const char* label) {
  return Topology{}.field_of(fmt::format("/proc/{}/status", pid), label);
}

// The parent first.
std::vector<int> ancestors() {
  std::vector<int> pids;
  for (int pid = getppid(); pid > 0 && std::ranges::count(pids, pid) == 0;) {
    pids.push_back(pid);
    pid = std::atoi(field_of(pid, "PPid").c_str());
  }
  return pids;
}

bool has_nvidia_context(int pid) {
  std::ifstream mappings{fmt::format("/proc/{}/maps", pid)};
  for (std::string line; std::getline(mappings, line);) {
    if (line.ends_with("/dev/nvidia-uvm")) return true;
  }
  return false;
}

// Sandboxes report every process as 0 or 1.
bool is_known_here(int pid) { return pid > 1 && !field_of(pid, "Name").empty(); }

// It stands in the list for all of its clients.
bool is_mps_server(int pid) { return field_of(pid, "Name").starts_with("nvidia-cuda-mps"); }

const char* declared_devices(int ancestor) {
  return ancestor == getppid() ? std::getenv("COPYPLAN_CALLER_DEVICES") : nullptr;
}

bool holds(int ancestor, const Device& device) {
  const char* declared = declared_devices(ancestor);
  return declared != nullptr ? std::string_view{declared}.find(device.uuid) != std::string_view::npos
                             : has_nvidia_context(ancestor);
}

// Removes the entry that must be this ancestor's, though it has another number.
bool remove_alias(std::vector<int>& listed, int ancestor, const Device& device) {
  if (!holds(ancestor, device)) return false;
  auto entry = std::ranges::find_if_not(listed, is_known_here);
  // Its number on the host may happen to be in use here too.
  if (entry == listed.end() && declared_devices(ancestor) != nullptr)
    entry = std::ranges::find_if_not(listed, is_mps_server);
  if (entry == listed.end()) return false;
  listed.erase(entry);
  return true;
}

std::string describe(const std::vector<int>& listed, std::size_t others) {
  constexpr std::size_t most_named = 8;
  std::string text;
  for (std::size_t i = 0; i < std::min(listed.size(), most_named); ++i) {
    text += fmt::format(
        "{}process {}, {}", i == 0 ? "" : "; ", listed[i],
        is_known_here(listed[i]) ? printable(field_of(listed[i], "Name")) : "not visible from here");
  }
  return others < listed.size() ? text + "; the caller is among them" : text;
}

}  // namespace

Occupancy occupancy_of(const Prober& prober, const Device& device, const std::stop_token& stop) {
  if (device.kind == DeviceKind::cpu) return {};
  Occupancy occupancy = prober.occupancy(device, stop);
  if (occupancy.unlisted_load <= most_idle_load) return occupancy;
  std::this_thread::sleep_for(load_period);
  return prober.occupancy(device, stop);
}

std::string why_busy(const Occupancy& occupancy) {
  if (const int processes = occupancy.processes.value_or(0); processes > 0) {
    return fmt::format(
        "{} using it{}",
        processes == 1 ? "another process is" : fmt::format("{} other processes are", processes),
        occupancy.detail.empty() ? "" : " (" + occupancy.detail + ")");
  }
  if (occupancy.sibling_in_use) return "another MIG instance of its card is in use";
  constexpr const char* unlisted = "a process that the driver does not list here is using it";
  if (occupancy.unlisted_bytes > most_idle_bytes)
    return fmt::format("{} ({} of its memory)", unlisted, format_size(occupancy.unlisted_bytes));
  if (occupancy.unlisted_load > most_idle_load)
    return fmt::format("{} (a load of {}%)", unlisted, occupancy.unlisted_load);
  return {};
}

DeviceUsers classify_users(const Occupancy& occupancy, const Device& device) {
  DeviceUsers users{0, occupancy};
  if (occupancy.pids.empty()) {
    if (occupancy.unlisted_bytes == 0 && occupancy.unlisted_load == 0) return users;
    // The list leaves out the caller too, so the signs of use may be its own.
    users.own =
        static_cast<int>(std::ranges::count_if(ancestors(), [&](int pid) { return holds(pid, device); }));
    if (users.own > 0) users.others.unlisted_bytes = users.others.unlisted_load = 0;
    return users;
  }
  std::vector<int> unmatched = occupancy.pids;
  std::vector<int> unlisted;
  for (const int ancestor : ancestors()) {
    if (ancestor == 1 || std::erase(unmatched, ancestor) == 0) unlisted.push_back(ancestor);
  }
  std::vector<int> others = unmatched;
  for (const int ancestor : unlisted) remove_alias(others, ancestor, device);
  users.own = static_cast<int>(occupancy.pids.size() - others.size());
  users.others.processes = static_cast<int>(others.size());
  users.others.detail = describe(unmatched, others.size());
  users.others.pids = std::move(others);
  // The driver charges managed memory to no process, so it may be the caller's.
  if (users.own > 0) users.others.unlisted_bytes = 0;
  return users;
}

}  // namespace copyplan
