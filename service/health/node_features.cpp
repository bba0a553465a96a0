#include "service/health/monitoring.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <vector>

#include <fmt/core.h>

#include "service/health/checks.hpp"

namespace copyplan {
namespace {

// The discovery's master always admits this namespace, whatever else it is told to deny.
std::string feature_line(std::string_view name, const auto& value) {
  return fmt::format("copyplan.feature.node.kubernetes.io/{}={}\n", name, value);
}

// Those that `doctor --expect-gpus` counts, in the order of nvidia-smi.
std::vector<const DeviceRecord*> distinct_gpus(std::span<const DeviceRecord> records) {
  const std::vector<Device> devices = devices_of(records);
  std::vector<const DeviceRecord*> gpus;
  for (const Device& card : gpu_cards(devices))
    gpus.push_back(&records[std::ranges::find(devices, card) - devices.begin()]);
  std::ranges::stable_sort(gpus, {}, [](const auto* gpu) { return gpu->status.device.pci_address; });
  return gpus;
}

// The checks listed here are about using a sound device or setting up the host, and not about health.
bool affects_health(Check check) {
  constexpr std::array others{Check::numa,    Check::overlap,    Check::implicit_transfers, Check::profile,
                              Check::memlock, Check::huge_pages, Check::opencl_registration};
  return std::ranges::count(others, check) == 0;
}

Grade worse_of(Grade a, Grade b) { return severity_of(a) < severity_of(b) ? b : a; }

// A check that has nothing to compare with does not count. An empty id stands for the host.
Grade worst_finding(std::span<const Finding> findings, std::string_view device_id) {
  Grade worst = Grade::pass;
  for (const Finding& finding : findings) {
    if (finding.device_id == device_id && finding.grade != Grade::unknown && affects_health(finding.check))
      worst = worse_of(worst, finding.grade);
  }
  return worst;
}

// The nearest step, in GB/s. Sixteen lanes of each PCIe generation reach one of them, so a sound card lies
// far from a border and its class does not change with noise.
int bandwidth_class(double bytes_per_second) {
  constexpr std::array steps{1, 3, 6, 12, 25, 50, 100, 200, 400, 800};
  return *std::ranges::min_element(
      steps, {}, [&](int step) { return std::abs(std::log(bytes_per_second / 1e9 / step)); });
}

}  // namespace

std::string node_features(std::span<const DeviceRecord> records, std::span<const Finding> findings) {
  const std::vector<const DeviceRecord*> gpus = distinct_gpus(records);
  Grade node_health = worse_of(gpus.empty() ? Grade::unknown : Grade::pass, worst_finding(findings, ""));
  std::vector<int> classes;
  std::string lines;
  for (std::size_t i = 0; i < gpus.size(); ++i) {
    const DeviceRecord& record = *gpus[i];
    const Readings* readings = CheckedDevice{&record}.readings();
    const double rate =
        readings ? std::min(rate_of(*readings, Direction::h2d), rate_of(*readings, Direction::d2h)) : 0;
    Grade health =
        worse_of(rate > 0 ? Grade::pass : Grade::unknown, worst_finding(findings, record.status.device.id));
    if (record.status.failures > 0) health = worse_of(health, record.served ? Grade::warn : Grade::fail);
    node_health = worse_of(node_health, health);
    if (rate > 0)
      lines += feature_line(fmt::format("gpu{}.class", i), classes.emplace_back(bandwidth_class(rate)));
    lines += feature_line(fmt::format("gpu{}.health", i), name_of(health));
    lines +=
        feature_line(fmt::format("gpu{}.profile", i), record.served ? name_of(record.served->basis) : "none");
  }
  std::string node = feature_line("gpus", gpus.size()) + feature_line("health", name_of(node_health));
  // A pod may get any of the GPUs, so the node has a class only once each of them has.
  if (!gpus.empty() && classes.size() == gpus.size())
    node += feature_line("class", std::ranges::min(classes));
  return node + lines;
}

}  // namespace copyplan
