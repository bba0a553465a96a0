#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/units.hpp"

namespace copyplan {

using CpuList = std::vector<int>;

// Those that this process may run on, ascending. Linux has a mask only for each thread, and programs pin
// theirs, so this is the union. `taskset` and cpusets narrow them all.
CpuList process_cpus();

// What /proc and /sys say of this host's processors and memory, and of this process's share of them.
class Topology {
 public:
  // Tests pass a folder that stands in for the root.
  explicit Topology(std::string root = "") : root_{std::move(root)} {}

  // The first line of a file; empty if it cannot be read.
  std::string line_of(const std::string& path) const;
  // What follows the colon on the first line that starts with `label`.
  std::string field_of(const std::string& path, const std::string& label) const;

  int node_of(const std::string& pci_address) const;  // -1 if unknown.
  std::optional<int> farthest_node_from(int node) const;

  // Those that the process may run on; only the node's, if any of those are allowed.
  CpuList cpus_near(int node) const;
  // How many of them can run at once under the cgroup's quota.
  int threads_near(int node) const;

  Bytes cache_bytes() const;      // The last level.
  Bytes available_bytes() const;  // Under the cgroup's limit too.

 private:
  std::vector<std::string> cgroup_folders(const std::string& controller) const;
  std::optional<double> cpu_quota() const;

  std::string root_;
};

// Reads "0-3,8".
std::vector<int> parse_id_list(const std::string& text);

// A failure leaves the thread where it was, which is slower but right.
void run_this_thread_on(const CpuList& cpus);

}  // namespace copyplan
