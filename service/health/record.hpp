#pragma once

#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "ipc/service.hpp"
#include "planner/model/profile.hpp"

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

}  // namespace copyplan
