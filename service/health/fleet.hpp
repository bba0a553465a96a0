#pragma once

#include <span>
#include <string>
#include <vector>

#include "planner/model/profile.hpp"
#include "service/health/record.hpp"

// Many hosts' devices, each against those like it.
namespace copyplan {

struct FleetDevice {
  std::string host;
  std::string file;
  Profile profile;  // It needs no series.
};

struct Shortfall {
  const RateKind* kind = nullptr;
  double bytes_per_second = 0;
  double peers_bytes_per_second = 0;
  double share() const { return bytes_per_second / peers_bytes_per_second; }
};

struct TrailingDevice {
  const FleetDevice* device = nullptr;
  std::size_t group = 0;
  std::vector<Shortfall> shortfalls;  // The worst first.
  std::vector<std::string>
      differences;  // From most of its group, such as its link. They quote files as they are.
};

struct FleetGroup {
  std::vector<const FleetDevice*> members;
  std::size_t hosts = 0;
  std::string cpu;  // This and the link are what most members have.
  std::string link;
  double upload_bytes_per_second = 0;  // Of a sound member.
  double download_bytes_per_second = 0;
};

struct FleetComparison {
  std::vector<FleetGroup> groups;
  std::vector<TrailingDevice> trailing;  // The worst first.
};

// The result points into `devices`, each of which has both of its rates.
FleetComparison compare_fleet(std::span<const FleetDevice> devices);

}  // namespace copyplan
