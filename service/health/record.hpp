#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "ipc/service.hpp"
#include "planner/model/device.hpp"
#include "planner/model/profile.hpp"
#include "planner/model/readings.hpp"

namespace copyplan {

// All that is known of a device without measuring it.
struct DeviceRecord {
  DeviceStatus status;
  std::shared_ptr<const ServedProfile> served;  // Null if it has no profile.
  std::vector<HistoryEntry> history;            // Newest first, from the profile that is being served.

  // Whether its profile was forced onto it from other hardware. A borrowed one has the device's own readings.
  bool foreign() const {
    return (served && served->basis == Basis::imported) || (!history.empty() && history.front().imported);
  }
};

// Asks for the profile and the history only if the status says that there are some.
DeviceRecord read_record(Service& service, const DeviceStatus& status);

std::vector<Device> devices_of(std::span<const DeviceRecord> records);

// Such as "Gen5 x16". Empty if it is not known.
std::string link_text(int generation, int width);

// In bytes per second. Zero if it was not measured.
double rate_of(const Readings& readings, Direction direction);

// Whether two rates may be compared: the same strategy, at sizes that are not far apart.
bool comparable(const Readings& a, const Readings& b);

// How the rates of a spot check differ from the profile's by more than a fraction. Empty if they do not.
std::string rate_drift(const Profile& profile, const Readings& now, double tolerance);

struct BestRate {
  double bytes_per_second = 0;
  int probes = 0;
};

// What the device has shown that it can do, over those of its probes that are comparable with `readings`.
std::optional<BestRate> best_rate(const Device& device, std::span<const HistoryEntry> history,
                                  const Readings& readings, Direction direction);

// Whether the series times a contiguous copy of touched memory by this strategy, with any number of threads.
bool is_plain_transfer(const SeriesKey& key, Strategy strategy, Direction direction);

// The highest rate of those series, and the overhead of the one that starts lowest.
std::optional<CurveSummary> summarise_strategy(const Profile& profile, Strategy strategy,
                                               Direction direction);

// One of the rates that devices are compared by.
struct RateKind {
  std::string_view name;   // As in JSON.
  std::string_view words;  // For people.
  Direction direction;
  bool at_once;  // While all of the host's GPUs copy.
};

inline constexpr std::array<RateKind, 4> rate_kinds{{
    {"h2d", "up", Direction::h2d, false},
    {"d2h", "down", Direction::d2h, false},
    {"h2d_at_once", "up, all GPUs at once", Direction::h2d, true},
    {"d2h_at_once", "down, all GPUs at once", Direction::d2h, true},
}};

// In bytes per second. Zero if it was not measured.
double rate_of(const Readings& readings, const RateKind& kind);

// The upper quartile, which neither a lucky reading nor a fault in half of the devices can move. `rates`
// must not be empty.
double typical_sound_rate(std::vector<double> rates);

// Below this share of a sound device's rate, one trails. Without a link of its own, a device's rate follows
// the host's load, so it gets more room.
constexpr double trailing_share(DeviceKind kind) { return kind == DeviceKind::gpu ? sound_share : 0.5; }

inline bool same_model(const Device& a, const Device& b) { return a.api == b.api && a.name == b.name; }

}  // namespace copyplan
