#pragma once

#include <algorithm>
#include <functional>
#include <map>
#include <span>
#include <stop_token>
#include <string>
#include <vector>

#include "base/error.hpp"
#include "probes/jobs.hpp"
#include "probes/prober.hpp"
#include "service/overview.hpp"

// Finding out who uses a device, and probing it without disturbing them.
namespace copyplan {

Occupancy occupancy_of(const Prober& prober, const Device& device, const std::stop_token& stop = {});

// Empty if the device is idle, or if there is no way to tell.
std::string why_busy(const Occupancy& occupancy);

struct DeviceUsers {
  int own = 0;       // Processes that started this command, and are taken to be waiting for it.
  Occupancy others;  // Someone else's.
};

// The driver may number processes as the host does, or not at all, so a caller also counts as one of the
// users if it says in COPYPLAN_CALLER_DEVICES that it holds the device, or else if it has a context on some
// NVIDIA GPU.
DeviceUsers classify_users(const Occupancy& occupancy, const Device& device);

enum class ProbeTrigger {
  automatic,  // Nobody ordered it.
  ordered,    // It also runs on a device in exclusive-process mode.
  forced,     // It also runs beside other processes, and does not yield to them.
};

inline ProbeTrigger trigger_of(const ProbeOrder& order) {
  return order.force ? ProbeTrigger::forced : ProbeTrigger::ordered;
}

// A job that started beside a probe would fail, and no yielding is quick enough to prevent that.
inline constexpr const char* exclusive_mode_reason =
    "it is in exclusive-process mode, where a probe could lock a job out; `copyplan probe` measures it";

inline constexpr const char* unknowable_reason =
    "nothing tells whether a job is using it, so it gets only a quick probe unasked; `copyplan probe` "
    "measures it fully";

struct ExclusiveMode : Exception {
  ExclusiveMode() : Exception{Failure::failed, exclusive_mode_reason} {}
};

// Whether a measurement did not start, or ended early, because another process uses the device.
inline bool is_busy(const Exception& error) { return error.failure() == Failure::not_ready; }

// The message, which for a busy device also says how to probe it regardless.
inline std::string explain_probe_failure(const Exception& error) {
  return std::string{error.what()} +
         (is_busy(error) ? "; `copyplan probe --force` measures it all the same" : "");
}

// One device of each card. A lone card goes through each of its APIs, which share its link. Empty if there
// are not two.
inline std::vector<Device> choose_for_copying_at_once(std::span<const Device> devices) {
  std::vector<Device> chosen = gpu_cards(devices);
  if (chosen.size() != 1) return chosen;
  for (const Device& device : devices) {
    if (same_card(device, chosen.front()) && std::ranges::count(chosen, device.api, &Device::api) == 0)
      chosen.push_back(device);
  }
  if (chosen.size() == 1) chosen.clear();
  return chosen;
}

// Runs probes for the daemon and for the command, and keeps them out of the way of other processes' jobs.
// Each function throws an error that is_busy, or ExclusiveMode, where the trigger does not allow measuring.
class ProbeRunner {
 public:
  // With `for_command`, the processes that started this one do not make a device busy: they wait for it.
  ProbeRunner(Prober prober, ProbeTrigger trigger, std::stop_token stop = {}, bool for_command = false)
      : prober_{std::move(prober)}, trigger_{trigger}, stop_{std::move(stop)}, for_command_{for_command} {}

  // Returns how many of the device's users started this process. `prefix` begins the message if it is busy.
  int require_idle(const Device& device, const std::string& prefix = {}) const {
    if (trigger_ == ProbeTrigger::forced) return 0;
    const Occupancy occupancy = occupancy_of(prober_, device, stop_);
    if (occupancy.exclusive && trigger_ == ProbeTrigger::automatic) throw ExclusiveMode{};
    const DeviceUsers users = for_command_ ? classify_users(occupancy, device) : DeviceUsers{0, occupancy};
    if (const std::string busy = why_busy(users.others); !busy.empty())
      throw Exception{Failure::not_ready, prefix + busy};
    return users.own;
  }

  // The device and the settings' neighbours must be idle. Progress is first reported once they prove so.
  Profile probe(const Device& device, ProbeSettings settings, const ProgressSink& progress) const {
    settings.own_processes =
        require_idle(device, settings.neighbours.empty() ? "" : label_of(device) + " is busy: ");
    settings.yields = trigger_ != ProbeTrigger::forced;
    require_all_idle(settings.neighbours, /*measures_them=*/false);
    progress({0, "starting"});
    return prober_.probe(device, settings, progress, stop_);
  }

  // Has the devices copy all at once. The result is by device id, and includes the devices for which another
  // of the same card was measured. It is empty if there are not two.
  std::map<std::string, SharedLink> measure_shared_links(std::span<const Device> devices,
                                                         const std::function<void()>& started = {}) const {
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

 private:
  void require_all_idle(std::span<const Device> devices, bool measures_them) const {
    if (trigger_ == ProbeTrigger::forced) return;
    for (const Device& device : devices) {
      const Occupancy occupancy = occupancy_of(prober_, device, stop_);
      if (occupancy.exclusive && measures_them && trigger_ == ProbeTrigger::automatic)
        throw Exception{Failure::failed, label_of(device) + ": " + exclusive_mode_reason};
      if (const std::string busy = why_busy(occupancy); !busy.empty())
        throw Exception{Failure::not_ready, label_of(device) + " is busy: " + busy};
    }
  }

  Prober prober_;
  ProbeTrigger trigger_;
  std::stop_token stop_;
  bool for_command_;
};

inline bool can_copy_at_once(const ServedProfile& served) {
  return served.profile.readings.strategy == pinned_copy && !served.policy.forbids(pinned_copy) &&
         served.policy.pin_budget.value_or(max_bytes) >= bytes_pinned_at_once;
}

// The devices that may copy all at once: those whose profile shows that they can pin, and whose policy lets
// them.
inline std::vector<Device> devices_that_pin(const Overview& overview) {
  std::vector<Device> devices;
  for (std::size_t i = 0; i < overview.devices.size(); ++i) {
    const auto& served = overview.snapshots[i].served;
    if (served && can_copy_at_once(*served)) devices.push_back(overview.devices[i]);
  }
  return devices;
}

}  // namespace copyplan
