#pragma once

#include <algorithm>
#include <optional>
#include <string>
#include <vector>

#include "planner/model/strategy.hpp"

namespace copyplan {

// Zero means unknown.
struct LinkState {
  int generation = 0;  // With width, read while a copy runs.
  int width = 0;
  int max_generation = 0;
  int max_width = 0;
  bool operator==(const LinkState&) const = default;
};

// From sysfs' figures, such as the 16 of "16.0 GT/s PCIe". Zero if it is no generation's.
constexpr int pcie_generation(int whole_gigatransfers) {
  constexpr std::array rates{2, 5, 8, 16, 32, 64, 128};
  const auto* found = std::ranges::find(rates, whole_gigatransfers);
  return found == rates.end() ? 0 : static_cast<int>(found - rates.begin()) + 1;
}

// A link that is down, or hidden by a hypervisor, shows 0, 63 or 255 lanes.
constexpr int pcie_lanes(int shown) { return shown > 32 ? 0 : shown; }

// What runs beside a copy, on a second stream or queue.
enum class Partner { kernel, opposite_copy };
constexpr auto names_of(Partner /*tag*/) { return spelled("kernel", "opposite_copy"); }

// A copy and a partner of about the same length, each alone and then together. A rect strategy stands for
// rectangles.
struct Overlap {
  Strategy strategy;
  Direction direction = Direction::h2d;
  Partner partner = Partner::kernel;
  bool profiling = false;  // The queues had CL_QUEUE_PROFILING_ENABLE.
  Bytes bytes = 0;
  Seconds copy_alone{};
  Seconds partner_alone{};
  Seconds together{};

  // Of the shorter of the two: 0 if they take turns, 1 if it is hidden whole.
  double hidden_share() const {
    const Seconds shorter = std::min(copy_alone, partner_alone);
    if (shorter <= Seconds{}) return 0;
    return std::clamp((copy_alone + partner_alone - together) / shorter, 0.0, 1.0);
  }
  bool operator==(const Overlap&) const = default;
};

// The life of an OpenCL buffer that a kernel rewrites, with no transfer asked for.
struct BufferLife {
  std::string flags;  // Such as "CL_MEM_USE_HOST_PTR"; "CL_MEM_READ_WRITE" is the plain buffer.
  Bytes bytes = 0;
  Seconds create{};
  Seconds first_launch{};  // This and later_launch are the time beyond `kernel`.
  Seconds later_launch{};
  Seconds release{};
  Seconds kernel{};    // On a plain buffer that is already on the device.
  Seconds one_copy{};  // For scale: a copy of this size from pinned memory.
  bool operator==(const BufferLife&) const = default;
};

// The time of one pinned copy while the host's other devices rest, and while they all copy the same way.
struct SharedLink {
  std::vector<std::string> others;  // Their labels.
  bool one_card = false;            // They are this very card, through other APIs.
  Bytes bytes = 0;
  Seconds upload_alone{};
  Seconds upload_together{};
  Seconds download_alone{};
  Seconds download_together{};

  Seconds alone(Direction way) const { return way == Direction::h2d ? upload_alone : download_alone; }
  Seconds together(Direction way) const {
    return way == Direction::h2d ? upload_together : download_together;
  }
  // The share of its rate that the device keeps while the others copy.
  double kept_share(Direction way) const {
    return together(way) > Seconds{} ? alone(way) / together(way) : 1;
  }
  bool operator==(const SharedLink&) const = default;
};

// Repeats on a sound link differ by about 5%, while one that loses a generation or half of its lanes, or is
// shared by two, runs at half the rate. This limit lies between.
inline constexpr double sound_share = 0.85;

// The measurements that a device's health is judged by. Every profile has them, and a spot check repeats
// them.
struct Readings {
  Strategy strategy;  // pinned/copy, unless the device cannot pin.
  Bytes bytes = 0;
  Seconds upload{};
  Seconds download{};
  LinkState link;
  int far_node = -1;  // The NUMA node that far_upload came from; -1 if there is none, or it is unknown.
  Seconds far_upload{};
  std::vector<Overlap> overlaps;
  std::optional<SharedLink> shared;  // Added later, by a measurement of all devices at once.
  bool operator==(const Readings&) const = default;
};

}  // namespace copyplan
