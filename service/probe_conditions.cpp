#include "service/probe_conditions.hpp"

#include <thread>

#include <fmt/core.h>

#include "base/text.hpp"
#include "service/health/record.hpp"

namespace copyplan {
namespace {

// A desktop alone stays below this.
constexpr int most_idle_load = 50;
// The driver averages the load over up to a second, so it may still be that of our last worker.
constexpr std::chrono::milliseconds load_period{1100};

}  // namespace

std::string why_busy(const Prober& prober, const Device& device, const std::stop_token& stop) {
  return why_busy(occupancy_of(prober, device, stop));
}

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

std::vector<Device> neighbours_of(const Device& device, std::span<const Device> all) {
  std::vector<Device> neighbours = gpu_cards(all);
  std::erase_if(neighbours, [&](const Device& card) { return same_card(card, device); });
  return neighbours;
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
