#include "service/probe_conditions.hpp"

#include <fmt/core.h>

#include "health/record.hpp"

namespace copyplan {

std::string why_busy(const Prober& prober, const Device& device, std::stop_token stop) {
  return why_busy(occupancy_of(prober, device, std::move(stop)));
}

Occupancy occupancy_of(const Prober& prober, const Device& device, std::stop_token stop) {
  return device.kind == DeviceKind::cpu ? Occupancy{} : prober.occupancy(device, std::move(stop));
}

std::string why_busy(const Occupancy& occupancy) {
  const int processes = occupancy.processes.value_or(0);
  if (processes == 0) return {};
  return fmt::format("{} using it{}",
                     processes == 1 ? "another process is" : fmt::format("{} other processes are", processes),
                     occupancy.detail.empty() ? "" : " (" + occupancy.detail + ")");
}

std::string describe_drift(const Profile& profile, const Readings& now, double tolerance) {
  const Readings& before = profile.readings;
  if (before.bytes == 0 || now.bytes == 0) return {};
  if (before.strategy != now.strategy) {
    return fmt::format("a spot check could use {}, and the probe {}", name_of(now.strategy),
                       name_of(before.strategy));
  }
  return rate_drift(profile, now, tolerance);
}

}  // namespace copyplan
