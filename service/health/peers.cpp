#include "service/health/peers.hpp"

#include <algorithm>

#include "service/health/record.hpp"

namespace copyplan {

double rate_of(const Readings& readings, const RateKind& kind) {
  if (!kind.at_once) return rate_of(readings, kind.direction);
  // How one card divides its link between two APIs says nothing of the host.
  if (!readings.shared || readings.shared->one_card) return 0;
  const Seconds time = readings.shared->together(kind.direction);
  return time >= std::chrono::nanoseconds{1} ? static_cast<double>(readings.shared->bytes) / time.count() : 0;
}

double typical_sound_rate(std::vector<double> rates) {
  const auto quartile = rates.begin() + static_cast<std::ptrdiff_t>(rates.size() * 3 / 4);
  std::nth_element(rates.begin(), quartile, rates.end());
  return *quartile;
}

}  // namespace copyplan
