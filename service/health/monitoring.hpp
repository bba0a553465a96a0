#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "service/health/finding.hpp"
#include "service/health/record.hpp"

// What monitoring systems read: Prometheus metrics, and labels for Kubernetes.
namespace copyplan {

inline constexpr const char* metrics_content_type = "text/plain; version=0.0.4; charset=utf-8";

// Prometheus text. Keep one for the life of the service: what follows from the profiles is worked out once,
// so a scrape formats only the status. One thread at a time may use it.
class MetricsWriter {
 public:
  using RecordReader = std::function<DeviceRecord(const DeviceStatus&)>;

  // `host_root` is where sys/ and proc/ are. If it is empty, they are not read.
  explicit MetricsWriter(std::string host_root = "/") : host_root_{std::move(host_root)} {}

  // Calls `read`, for each device that has a profile, only when the devices or a generation have changed.
  // A status without a start time is no daemon's, and its counters are left out.
  std::string render(const Status& status, const RecordReader& read, Timestamp now);

 private:
  std::string host_root_;
  std::vector<std::pair<Device, std::uint64_t>> generations_;
  std::string profile_text_;
};

// The lines of a feature file for Kubernetes' node-feature-discovery: each GPU's class and health, and the
// worst of them. No text of a driver's is in it, so every label is valid.
std::string node_features(std::span<const DeviceRecord> records, std::span<const Finding> findings);

}  // namespace copyplan
