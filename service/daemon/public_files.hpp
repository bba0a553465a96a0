#pragma once

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <chrono>
#include <cstdio>
#include <cstring>
#include <filesystem>
#include <string>
#include <string_view>
#include <tuple>
#include <vector>

#include <fmt/core.h>

#include "base/file_descriptor.hpp"
#include "base/text.hpp"
#include "service/daemon/supervisor.hpp"
#include "service/health/checks.hpp"
#include "service/health/monitoring.hpp"
#include "store/digest.hpp"

namespace copyplan {

// Replaces a file that other users read, by way of a hidden one. Returns the error number, or zero.
inline int replace_public_file(const std::filesystem::path& path, std::string_view text) {
  const auto draft = path.parent_path() / ("." + path.filename().string() + ".new");
  unlink(draft.c_str());
  const FileDescriptor file{open(draft.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0644)};
  if (!file) return errno;
  errno = ENOSPC;  // A short write sets none.
  // The reader is another user, and the unit's umask would shut it out.
  if (write(file.get(), text.data(), text.size()) == std::ssize(text) && fchmod(file.get(), 0644) == 0 &&
      std::rename(draft.c_str(), path.c_str()) == 0) {
    return 0;
  }
  const int code = errno;
  unlink(draft.c_str());
  return code;
}

// The labels outlast a restart or a reboot, but not a daemon that has gone.
inline constexpr std::chrono::minutes label_life{30};
inline constexpr std::chrono::minutes renewal_interval{10};

// Keeps the file that Kubernetes' node-feature-discovery reads. One thread at a time may use it.
class FeatureFile {
 public:
  explicit FeatureFile(Supervisor& supervisor) : supervisor_{supervisor} {}

  // Writes the file if something has changed or its expiry nears, and removes one that the settings no longer
  // name. Returns why it could not be written, or nothing.
  std::string update(const Settings& settings) {
    if (settings != settings_) {
      if (settings.feature_file != settings_.feature_file && may_replace(settings_.feature_file))
        unlink(settings_.feature_file.c_str());
      settings_ = settings;
      renewal_ = {};
    }
    const std::string& path = settings_.feature_file;
    const auto overview = supervisor_.overview();
    // Until the devices are known, the labels of the last run stand.
    if (path.empty() || overview->status.discovering) return {};

    Inputs inputs;
    for (const DeviceStatus& each : overview->status.devices) {
      inputs.emplace_back(each.device, each.profile ? each.profile->generation : 0, each.failures > 0);
    }
    const auto now = std::chrono::steady_clock::now();
    if (inputs == inputs_ && now < renewal_ && access(path.c_str(), F_OK) == 0) return {};
    if (!may_replace(path))
      return fmt::format("the feature file {} holds something else, and was left as it is", printable(path));
    std::string text = fmt::format("# +expiry-time={}\n", format_timestamp(timestamp_now() + label_life));
    try {
      text += features(*overview);
    } catch (const Exception&) {
      return {};  // A device has just gone, and the next overview will lack it.
    }
    if (const int code = replace_public_file(path, text); code != 0) {
      const bool sandboxed = code == EROFS;
      return fmt::format(
          "cannot write the feature file {}: {}{}", printable(path), std::strerror(code),
          sandboxed ? "; under systemd, its folder must be in ReadWritePaths= and exist at the start" : "");
    }
    inputs_ = std::move(inputs);
    renewal_ = now + renewal_interval;
    return {};
  }

 private:
  // The device, the generation of its profile, and whether its last probe failed.
  using Inputs = std::vector<std::tuple<Device, std::uint64_t, bool>>;

  // Whether the file is absent, empty or ours, and not one that a mistyped path names.
  static bool may_replace(const std::string& path) {
    std::error_code absent;
    if (!std::filesystem::exists(path, absent)) return true;
    if (!std::filesystem::is_regular_file(path, absent)) return false;
    return std::filesystem::is_empty(path, absent) ||
           start_of_file(path.c_str()).find("copyplan.feature.node.kubernetes.io/") != std::string::npos;
  }

  std::string features(const Overview& overview) {
    std::vector<DeviceRecord> records;
    for (std::size_t i = 0; i < overview.devices.size(); ++i) {
      records.push_back({overview.status.devices[i], overview.snapshots[i].served,
                         supervisor_.history(overview.devices[i].id)});
    }
    // An idle link may have slowed down to save power.
    HostFacts host = read_host("/", overview.devices);
    for (PciFacts& pci : host.pci) pci.now = {};
    DoctorInput input{.records = records,
                      .expected_gpus = settings_.doctor.gpus,
                      .min_bytes_per_second = settings_.doctor.min_bytes_per_second};
    input.read_host = [&] { return host; };
    return node_features(records, examine(input));
  }

  Supervisor& supervisor_;
  Settings settings_;
  Inputs inputs_;
  std::chrono::steady_clock::time_point renewal_{};
};

}  // namespace copyplan
