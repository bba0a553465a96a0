#pragma once

#include <string_view>
#include <vector>

#include <fmt/core.h>

#include "base/error.hpp"
#include "base/text.hpp"
#include "ipc/service.hpp"

namespace copyplan {

inline constexpr const char* still_discovering = "the devices are still being looked for";

inline std::string describe_state(const DeviceStatus& status) {
  if (status.state == DeviceState::probing) {
    return fmt::format("it is being probed ({:.0f}% done)", 100 * status.progress);
  }
  if (status.state == DeviceState::checking) return "it is getting a spot check";
  if (status.state == DeviceState::queued) return "its probe is queued";
  return printable(status.reason);
}

// The service's whole state at one moment. The three lists run in parallel.
struct Overview {
  Status status;
  std::vector<Device> devices;
  std::vector<Snapshot> snapshots;  // With no `served` where there is no profile.

  std::optional<std::size_t> find(std::string_view device_id) const {
    for (std::size_t i = 0; i < devices.size(); ++i) {
      if (devices[i].id == device_id) return i;
    }
    return std::nullopt;
  }

  // As select_device, but it says what to install, or that the devices are still being looked for.
  std::size_t select(std::string_view selector) const {
    try {
      return select_device(devices, selector);
    } catch (const Exception& error) {
      if (error.failure() != Failure::no_such_device) throw;
      if (status.discovering) throw Exception{Failure::not_ready, still_discovering};
      if (!devices.empty() || status.problems.empty()) throw;
    }
    std::string message = "no device was found";
    for (const std::string& problem : status.problems) message += "; " + printable(problem);
    throw Exception{Failure::no_such_device, message};
  }

  // The devices that an order is for: all of them, if its selector is empty.
  std::span<const Device> select_all(std::string_view selector) const {
    const std::size_t index = select(selector);
    return selector.empty() ? std::span{devices} : std::span{devices}.subspan(index, 1);
  }

  // Throws not_ready, with the reason, where there is no profile.
  const Snapshot& snapshot(std::string_view selector) const {
    const std::size_t index = select(selector);
    if (snapshots[index].served) return snapshots[index];
    throw Exception{Failure::not_ready, fmt::format("{} has no profile yet: {}", label_of(devices[index]),
                                                    describe_state(status.devices[index]))};
  }

  // What `wait` is waiting for. Empty if nothing.
  std::string awaited() const {
    if (status.discovering) return still_discovering;
    for (const DeviceStatus& device : status.devices) {
      const bool under_way = device.state == DeviceState::queued || device.state == DeviceState::probing ||
                             device.state == DeviceState::checking;
      // A stale profile is worth replacing first, but not worth waiting for someone's job to end.
      const bool wanted = device.profile ? under_way && device.profile->basis == Basis::stale
                                         : under_way || device.state == DeviceState::deferred;
      if (wanted) return fmt::format("{} is not ready: {}", label_of(device.device), describe_state(device));
    }
    return {};
  }
};

}  // namespace copyplan
