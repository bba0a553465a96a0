// Who uses a GPU, according to sysfs and to the DRM clients' usage statistics in /proc.
#include <algorithm>
#include <chrono>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <map>
#include <sstream>
#include <thread>
#include <utility>

#include <fmt/core.h>

#include "probes/discovery/discovery.hpp"

namespace copyplan {
namespace {

namespace fs = std::filesystem;

// A job's load dips between its steps, so one look is not enough.
constexpr int load_samples = 5;
constexpr std::chrono::milliseconds load_sample_interval{20};

// Processes end while they are listed, so no failure is one.
std::vector<fs::path> entries_of(const fs::path& folder) {
  std::vector<fs::path> paths;
  std::error_code gone;
  for (fs::directory_iterator entry{folder, gone}, end; entry != end; entry.increment(gone))
    paths.push_back(entry->path());
  return paths;
}

std::optional<std::uint64_t> number_in(const fs::path& file) {
  std::uint64_t number = 0;
  return std::ifstream{file} >> number ? std::optional{number} : std::nullopt;
}

// The first two words of each line, as a key without its colon and a value.
std::map<std::string, std::string> properties_in(const fs::path& path) {
  std::map<std::string, std::string> properties;
  std::ifstream file{path};
  for (std::string key, value, rest; file >> key && std::getline(file, rest);) {
    std::istringstream{rest} >> value;
    properties[key.substr(0, key.find(':'))] = std::exchange(value, {});
  }
  return properties;
}

// AMD's compute driver lists every user's processes, with their memory on each GPU. It leaves a little on
// each GPU that a process can see, so only more than that counts.
std::optional<std::vector<int>> kfd_processes(const fs::path& kfd, const fs::path& card) {
  std::error_code absent;
  for (const fs::path& node : entries_of(kfd / "topology/nodes")) {
    const auto id = number_in(node / "gpu_id");
    const std::string minor = properties_in(node / "properties")["drm_render_minor"];
    if (!id || !fs::exists(card / "drm" / ("renderD" + minor), absent) || !fs::exists(kfd / "proc", absent))
      continue;
    std::vector<int> pids;
    for (const fs::path& process : entries_of(kfd / "proc")) {
      if (number_in(process / fmt::format("vram_{}", *id)).value_or(0) > most_idle_bytes)
        pids.push_back(std::atoi(process.filename().c_str()));
    }
    return pids;
  }
  return std::nullopt;
}

int sampled_load(const fs::path& busy_percent) {
  std::uint64_t most = number_in(busy_percent).value_or(0);
  for (int sample = 1; sample < load_samples; ++sample) {
    std::this_thread::sleep_for(load_sample_interval);
    most = std::max(most, number_in(busy_percent).value_or(0));
  }
  return static_cast<int>(most);
}

// An fdinfo file for each client of the card. Several descriptors may stand for one client.
std::map<std::string, fs::path> drm_clients(const fs::path& proc, const std::string& pci_address) {
  std::map<std::string, fs::path> clients;
  for (const fs::path& process : entries_of(proc)) {
    for (const fs::path& link : entries_of(process / "fd")) {
      if (std::error_code gone; !fs::read_symlink(link, gone).string().starts_with("/dev/dri/")) continue;
      const fs::path info = process / "fdinfo" / link.filename();
      auto properties = properties_in(info);
      // A GPU that is not on PCI has no such key.
      if (properties["drm-pdev"] == pci_address) clients.emplace(properties["drm-client-id"], info);
    }
  }
  return clients;
}

// The load of the busiest engine. Drivers count its time in nanoseconds, or in cycles beside a running total.
int drm_load(const std::map<std::string, fs::path>& clients) {
  if (clients.empty()) return 0;
  std::map<std::string, std::map<std::string, std::string>> before;
  const auto start = std::chrono::steady_clock::now();
  for (const auto& [id, info] : clients) before[id] = properties_in(info);
  std::this_thread::sleep_for(load_samples * load_sample_interval);
  const std::chrono::duration<double, std::nano> elapsed = std::chrono::steady_clock::now() - start;
  std::map<std::string, double> shares;
  double most = 0;
  for (const auto& client : clients) {
    const auto after = properties_in(client.second);
    const auto rise = [&](const std::string& key) {
      return after.contains(key)
                 ? std::atof(after.at(key).c_str()) - std::atof(before[client.first][key].c_str())
                 : 0;
    };
    for (const auto& [key, value] : after) {
      double period = key.starts_with("drm-engine-") ? elapsed.count() : 0;
      if (key.starts_with("drm-cycles-")) period = rise("drm-total-" + key.substr(4));
      if (period > 0) most = std::max(most, shares[key] += rise(key) / period);
    }
  }
  return static_cast<int>(100 * std::min(most, 1.0));
}

}  // namespace

Occupancy occupancy_in_kernel(const std::string& pci_address, const std::string& root) {
  const fs::path card = root + "/sys/bus/pci/devices/" + pci_address;
  Occupancy users;
  if (auto pids = kfd_processes(root + "/sys/class/kfd/kfd", card)) {
    users.processes = static_cast<int>(pids->size());
    users.pids = std::move(*pids);
    if (!users.pids.empty()) users.detail = fmt::format("process {}", users.pids.front());
  }
  if (const fs::path busy_percent = card / "gpu_busy_percent"; number_in(busy_percent)) {
    users.unlisted_load = sampled_load(busy_percent);
  } else if (!users.processes) {
    // Other users' clients cannot be read, so this can show a job but never rule one out.
    users.unlisted_load = drm_load(drm_clients(root + "/proc", pci_address));
    users.unknowable = true;
  }
  return users;
}

}  // namespace copyplan
