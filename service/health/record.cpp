#include "service/health/record.hpp"

#include <algorithm>

#include <fmt/core.h>

#include "base/text.hpp"

namespace copyplan {

DeviceRecord read_record(Service& service, const DeviceStatus& status) {
  if (!status.profile) return {.status = status};
  return {status, service.profile(status.device.id).served, service.history(status.device.id)};
}

std::vector<Device> devices_of(std::span<const DeviceRecord> records) {
  std::vector<Device> devices;
  for (const DeviceRecord& record : records) devices.push_back(record.status.device);
  return devices;
}

std::string link_text(int generation, int width) {
  return generation > 0 && width > 0 ? fmt::format("Gen{} x{}", generation, width) : "";
}

double rate_of(const Readings& readings, Direction direction) {
  const Seconds time = direction == Direction::h2d ? readings.upload : readings.download;
  return time >= std::chrono::nanoseconds{1} ? static_cast<double>(readings.bytes) / time.count() : 0;
}

bool comparable(const Readings& a, const Readings& b) {
  // Readings are taken where the rate has levelled off, but a short probe or a small cap takes them lower.
  constexpr Bytes widest_ratio = 16;
  return a.strategy == b.strategy && a.bytes > 0 && b.bytes > 0 &&
         std::max(a.bytes, b.bytes) / std::min(a.bytes, b.bytes) <= widest_ratio;
}

std::string rate_drift(const Profile& profile, const Readings& now, double tolerance) {
  // A CPU device shares its cores with everything else on the host, so its speed says more about the load.
  constexpr double least_for_cpu = 4;
  if (profile.device.kind == DeviceKind::cpu) tolerance = std::max(tolerance, least_for_cpu);
  if (!comparable(profile.readings, now)) return {};
  for (const Direction direction : both_directions) {
    const double before = rate_of(profile.readings, direction);
    const double after = rate_of(now, direction);
    if (std::min(before, after) > 0 && std::max(before, after) > (1 + tolerance) * std::min(before, after)) {
      return fmt::format("{} have drifted from {} to {}",
                         direction == Direction::h2d ? "uploads" : "downloads", format_rate(before),
                         format_rate(after));
    }
  }
  return {};
}

std::optional<BestRate> best_rate(const Device& device, std::span<const HistoryEntry> history,
                                  const Readings& readings, Direction direction) {
  std::vector<double> rates;
  for (const HistoryEntry& entry : history) {
    // A new driver or kernel must not excuse a slow link, but another slot or another host does.
    const bool same_place = !entry.imported && entry.fingerprint.link == device.fingerprint.link &&
                            entry.fingerprint.cpu == device.fingerprint.cpu;
    const double rate = rate_of(entry.readings, direction);
    if (same_place && comparable(entry.readings, readings) && rate > 0) rates.push_back(rate);
  }
  if (rates.empty()) return std::nullopt;
  // A median would follow a bad link down as it is probed again and again. The best is safe to take: each
  // rate is itself a median, and noise makes copies slower, not faster.
  return BestRate{*std::max_element(rates.begin(), rates.end()), static_cast<int>(rates.size())};
}

bool is_plain_transfer(const SeriesKey& key, Strategy strategy, Direction direction) {
  return key == SeriesKey{.strategy = strategy, .direction = direction, .threads = key.threads};
}

std::optional<CurveSummary> summarise_strategy(const Profile& profile, Strategy strategy,
                                               Direction direction) {
  const Curve* lowest = nullptr;
  double peak = 0;
  const auto start_of = [](const Curve& curve) {
    return std::pair{curve.points().front().bytes, curve.points().front().timing.seconds};
  };
  for (const Series& series : profile.series) {
    if (!is_plain_transfer(series.key, strategy, direction)) continue;
    if (!lowest || start_of(series.curve) < start_of(*lowest)) lowest = &series.curve;
    peak = std::max(peak, summarise(series.curve).peak_bytes_per_second);
  }
  if (!lowest) return std::nullopt;
  // A curve that starts at a large size says little about the overhead, and noise can take that to zero.
  const Seconds overhead = summarise(*lowest).fixed_overhead;
  return CurveSummary{overhead > Seconds{} ? overhead : start_of(*lowest).second, peak};
}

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
