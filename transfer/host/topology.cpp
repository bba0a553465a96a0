#include "transfer/host/topology.hpp"

#include <sched.h>

#include <algorithm>
#include <fstream>
#include <limits>
#include <sstream>

namespace copyplan {
namespace {

std::optional<double> leading_number(const std::string& text) {
  std::istringstream stream{text};
  stream.imbue(std::locale::classic());
  double value = 0;
  return stream >> value ? std::optional{value} : std::nullopt;
}

std::string node_folder(int node) { return "/sys/devices/system/node/node" + std::to_string(node); }

}  // namespace

std::string Topology::line_of(const std::string& path) const {
  std::ifstream file{root_ + path};
  std::string line;
  std::getline(file, line);
  return line;
}

std::string Topology::field_of(const std::string& path, const std::string& label) const {
  std::ifstream file{root_ + path};
  for (std::string line; std::getline(file, line);) {
    const auto colon = line.find(':');
    if (!line.starts_with(label) || colon == std::string::npos) continue;
    return line.substr(std::min(line.find_first_not_of(" \t", colon + 1), line.size()));
  }
  return {};
}

int Topology::node_of(const std::string& pci_address) const {
  return static_cast<int>(
      leading_number(line_of("/sys/bus/pci/devices/" + pci_address + "/numa_node")).value_or(-1));
}

std::optional<int> Topology::farthest_node_from(int node) const {
  // Nodes without CPUs are left out: they are GPU or CXL memory, where no pageable buffer lands.
  const auto with_cpus = parse_id_list(line_of("/sys/devices/system/node/has_cpu"));
  std::istringstream distances{line_of(node_folder(node) + "/distance")};
  std::optional<int> farthest;
  int greatest = 0;
  for (const int other : parse_id_list(line_of("/sys/devices/system/node/online"))) {
    int distance = 0;
    if (!(distances >> distance)) break;
    if (other != node && distance > greatest && std::count(with_cpus.begin(), with_cpus.end(), other) > 0) {
      greatest = distance;
      farthest = other;
    }
  }
  return farthest;
}

CpuList Topology::cpus_near(int node) const {
  CpuList allowed = process_cpus();
  const CpuList local = parse_id_list(line_of(node_folder(node) + "/cpulist"));
  CpuList both;
  std::set_intersection(allowed.begin(), allowed.end(), local.begin(), local.end(), std::back_inserter(both));
  return both.empty() ? allowed : both;
}

int Topology::threads_near(int node) const {
  const auto cpus = static_cast<double>(cpus_near(node).size());
  return std::max(1, static_cast<int>(std::min(cpus, cpu_quota().value_or(cpus))));
}

// A limit may be set on any ancestor, so this lists the process's cgroup and all above it, in both versions.
std::vector<std::string> Topology::cgroup_folders(const std::string& controller) const {
  std::vector<std::string> folders;
  std::ifstream file{root_ + "/proc/self/cgroup"};
  for (std::string line; std::getline(file, line);) {
    const auto first = line.find(':');
    const auto second = line.find(':', first + 1);
    if (second == std::string::npos) continue;
    const std::string controllers = line.substr(first + 1, second - first - 1);
    if (!controllers.empty() && (',' + controllers + ',').find(',' + controller + ',') == std::string::npos) {
      continue;
    }
    const std::string mount = controllers.empty() ? "/sys/fs/cgroup" : "/sys/fs/cgroup/" + controller;
    for (std::string path = line.substr(second + 1); path.starts_with('/'); path.resize(path.rfind('/'))) {
      folders.push_back(mount + path);
    }
    folders.push_back(mount);
  }
  return folders;
}

std::optional<double> Topology::cpu_quota() const {
  std::optional<double> tightest;
  for (const std::string& folder : cgroup_folders("cpu")) {
    std::string limit = line_of(folder + "/cpu.max");
    if (limit.empty())
      limit = line_of(folder + "/cpu.cfs_quota_us") + ' ' + line_of(folder + "/cpu.cfs_period_us");
    const double quota = leading_number(limit).value_or(0);
    const double period = leading_number(limit.substr(limit.find(' ') + 1)).value_or(0);
    if (quota > 0 && period > 0) tightest = std::min(quota / period, tightest.value_or(quota / period));
  }
  return tightest;
}

Bytes Topology::cache_bytes() const {
  double kibibytes = 0;
  for (const char index : {'0', '1', '2', '3', '4'}) {
    const std::string path = std::string{"/sys/devices/system/cpu/cpu0/cache/index"} + index + "/size";
    kibibytes = std::max(kibibytes, leading_number(line_of(path)).value_or(0));
  }
  return static_cast<Bytes>(kibibytes) * KiB;
}

Bytes Topology::available_bytes() const {
  constexpr auto unknown = static_cast<double>(max_bytes) / KiB;
  double available = leading_number(field_of("/proc/meminfo", "MemAvailable")).value_or(unknown) * KiB;
  for (const std::string& folder : cgroup_folders("memory")) {
    // What is in use is not subtracted, because most of it may be page cache that gives way.
    for (const char* name : {"/memory.max", "/memory.limit_in_bytes"}) {
      available = std::min(available, leading_number(line_of(folder + name)).value_or(available));
    }
  }
  return static_cast<Bytes>(available);
}

std::vector<int> parse_id_list(const std::string& text) {
  std::vector<int> ids;
  std::istringstream stream{text};
  stream.imbue(std::locale::classic());
  for (int first = 0; stream >> first; stream.ignore()) {
    int last = first;
    if (stream.peek() == '-') stream.ignore() >> last;
    for (int id = first; id <= last && id < CPU_SETSIZE; ++id) ids.push_back(id);
  }
  return ids;
}

void run_this_thread_on(const CpuList& cpus) {
  cpu_set_t set;
  CPU_ZERO(&set);
  for (const int cpu : cpus) CPU_SET(cpu, &set);
  if (!cpus.empty()) sched_setaffinity(0, sizeof set, &set);
}

}  // namespace copyplan
