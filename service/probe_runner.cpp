#include "service/probe_runner.hpp"

#include <algorithm>

#include "probes/jobs.hpp"

namespace copyplan {

std::string explain_probe_failure(const Exception& error) {
  return std::string{error.what()} +
         (is_busy(error) ? "; `copyplan probe --force` measures it all the same" : "");
}

int ProbeRunner::require_idle(const Device& device, const std::string& prefix) const {
  if (trigger_ == ProbeTrigger::forced) return 0;
  const Occupancy occupancy = occupancy_of(prober_, device, stop_);
  if (occupancy.exclusive && trigger_ == ProbeTrigger::automatic) throw ExclusiveMode{};
  const DeviceUsers users = for_command_ ? classify_users(occupancy, device) : DeviceUsers{0, occupancy};
  if (const std::string busy = why_busy(users.others); !busy.empty())
    throw Exception{Failure::not_ready, prefix + busy};
  return users.own;
}

void ProbeRunner::require_all_idle(std::span<const Device> devices, bool measures_them) const {
  if (trigger_ == ProbeTrigger::forced) return;
  for (const Device& device : devices) {
    const Occupancy occupancy = occupancy_of(prober_, device, stop_);
    if (occupancy.exclusive && measures_them && trigger_ == ProbeTrigger::automatic)
      throw Exception{Failure::failed, label_of(device) + ": " + exclusive_mode_reason};
    if (const std::string busy = why_busy(occupancy); !busy.empty())
      throw Exception{Failure::not_ready, label_of(device) + " is busy: " + busy};
  }
}

Profile ProbeRunner::probe(const Device& device, ProbeSettings settings, const ProgressSink& progress) const {
  settings.own_processes =
      require_idle(device, settings.neighbours.empty() ? "" : label_of(device) + " is busy: ");
  settings.yields = trigger_ != ProbeTrigger::forced;
  require_all_idle(settings.neighbours, /*measures_them=*/false);
  progress({0, "starting"});
  return prober_.probe(device, settings, progress, stop_);
}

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

std::map<std::string, SharedLink> ProbeRunner::measure_shared_links(
    std::span<const Device> devices, const std::function<void()>& started) const {
  const std::vector<Device> chosen = choose_for_copying_at_once(devices);
  if (chosen.empty()) return {};
  require_all_idle(chosen, /*measures_them=*/true);
  if (started) started();
  const std::vector<SharedLink> links =
      prober_.copy_at_once(chosen, /*yields=*/trigger_ != ProbeTrigger::forced, stop_);
  require_all_idle(chosen,
                   /*measures_them=*/false);  // A job that started meanwhile would have lowered the rates.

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
