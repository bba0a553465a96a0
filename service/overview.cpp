#include "service/overview.hpp"

#include <fmt/core.h>

#include "base/error.hpp"
#include "base/text.hpp"

namespace copyplan {
namespace {

constexpr const char* still_discovering = "the devices are still being looked for";

std::string describe_state(const DeviceStatus& status) {
  if (status.state == DeviceState::probing) {
    return fmt::format("it is being probed ({:.0f}% done)", 100 * status.progress);
  }
  if (status.state == DeviceState::checking) return "it is getting a spot check";
  if (status.state == DeviceState::queued) return "its probe is queued";
  return printable(status.reason);
}

}  // namespace

std::optional<std::size_t> Overview::find(std::string_view device_id) const {
  for (std::size_t i = 0; i < devices.size(); ++i) {
    if (devices[i].id == device_id) return i;
  }
  return std::nullopt;
}

std::size_t Overview::select(std::string_view selector) const {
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

std::span<const Device> Overview::select_all(std::string_view selector) const {
  const std::size_t index = select(selector);
  return selector.empty() ? std::span{devices} : std::span{devices}.subspan(index, 1);
}

const Snapshot& Overview::snapshot(std::string_view selector) const {
  const std::size_t index = select(selector);
  if (snapshots[index].served) return snapshots[index];
  throw Exception{Failure::not_ready, fmt::format("{} has no profile yet: {}", label_of(devices[index]),
                                                  describe_state(status.devices[index]))};
}

std::string Overview::awaited() const {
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

}  // namespace copyplan
