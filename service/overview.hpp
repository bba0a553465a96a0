#pragma once

#include <string_view>
#include <vector>

#include "ipc/service.hpp"

namespace copyplan {

// The service's whole state at one moment. The three lists run in parallel.
struct Overview {
  Status status;
  std::vector<Device> devices;
  std::vector<Snapshot> snapshots;  // With no `served` where there is no profile.

  std::optional<std::size_t> find(std::string_view device_id) const;

  // As select_device, but it says what to install, or that the devices are still being looked for.
  std::size_t select(std::string_view selector) const;

  // The devices that an order is for: all of them, if its selector is empty.
  std::span<const Device> select_all(std::string_view selector) const;

  // Throws not_ready, with the reason, where there is no profile.
  const Snapshot& snapshot(std::string_view selector) const;

  // What `wait` is waiting for. Empty if nothing.
  std::string awaited() const;
};

}  // namespace copyplan
