#pragma once

#include <chrono>
#include <filesystem>
#include <string>
#include <string_view>
#include <tuple>
#include <vector>

#include "service/daemon/supervisor.hpp"

namespace copyplan {

// Keeps the file that Kubernetes' node-feature-discovery reads. One thread at a time may use it.
class FeatureFile {
 public:
  explicit FeatureFile(Supervisor& supervisor) : supervisor_{supervisor} {}

  // Writes the file if something has changed or its expiry nears, and removes one that the settings no longer
  // name. Returns why it could not be written, or nothing.
  std::string update(const Settings& settings);

 private:
  // The device, the generation of its profile, and whether its last probe failed.
  using Inputs = std::vector<std::tuple<Device, std::uint64_t, bool>>;

  std::string features(const Overview& overview);

  Supervisor& supervisor_;
  Settings settings_;
  Inputs inputs_;
  std::chrono::steady_clock::time_point renewal_{};
};

// Replaces a file that other users read, by way of a hidden one. Returns the error number, or zero.
int replace_public_file(const std::filesystem::path& path, std::string_view text);

}  // namespace copyplan
