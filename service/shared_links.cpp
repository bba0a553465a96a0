#include "service/shared_links.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "probes/at_once.hpp"
#include "service/probe_conditions.hpp"

namespace copyplan {
namespace {

void require_all_idle(const Prober& prober, std::span<const Device> devices, const std::stop_token& stop) {
  for (const Device& device : devices) {
    if (const std::string busy = why_busy(prober, device, stop); !busy.empty())
      throw Exception{Failure::not_ready, label_of(device) + ": " + busy};
  }
}

}  // namespace

bool can_copy_at_once(const ServedProfile& served) {
  return served.profile.readings.strategy == pinned_copy && !served.policy.forbids(pinned_copy) &&
         served.policy.pin_budget.value_or(max_bytes) >= bytes_pinned_at_once;
}

std::vector<Device> devices_that_pin(const Overview& overview) {
  std::vector<Device> devices;
  for (std::size_t i = 0; i < overview.devices.size(); ++i) {
    const auto& served = overview.snapshots[i].served;
    if (served && can_copy_at_once(*served)) devices.push_back(overview.devices[i]);
  }
  return devices;
}

std::vector<Device> choose_for_copying_at_once(std::span<const Device> devices) {
  std::vector<Device> chosen = gpu_cards(devices);
  if (chosen.size() != 1) return chosen;
  for (const Device& device : devices) {
    if (same_card(device, chosen.front()) && std::ranges::count(chosen, device.api, &Device::api) == 0)
      chosen.push_back(device);
  }
  if (chosen.size() == 1) chosen.clear();
  return chosen;
}

std::map<std::string, SharedLink> measure_shared_links(const Prober& prober, std::span<const Device> devices,
                                                       bool force, const std::stop_token& stop) {
  const std::vector<Device> chosen = choose_for_copying_at_once(devices);
  if (chosen.empty()) return {};
  if (!force) require_all_idle(prober, chosen, stop);
  const std::vector<SharedLink> links = prober.copy_at_once(chosen, /*yields=*/!force, stop);
  if (!force) require_all_idle(prober, chosen, stop);

  const bool one_card = same_card(chosen[0], chosen[1]);
  std::map<std::string, SharedLink> by_device;
  for (std::size_t i = 0; i < chosen.size(); ++i) {
    SharedLink link = links.at(i);
    link.one_card = one_card;
    for (const Device& other : chosen) {
      if (other.id != chosen[i].id) link.others.push_back(label_of(other));
    }
    for (const Device& device : devices) {
      if (one_card ? device.id == chosen[i].id : same_card(device, chosen[i])) by_device[device.id] = link;
    }
  }
  return by_device;
}

}  // namespace copyplan
