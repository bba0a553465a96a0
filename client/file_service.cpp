#include "client/source.hpp"

#include <fmt/core.h>

#include "base/error.hpp"
#include "formats/export_file.hpp"

namespace copyplan::client {
namespace {

class FileService final : public Service {
 public:
  explicit FileService(const std::string& path) {
    ExportFile file = load_export_file(path);
    origin_ = std::move(file.origin);
    for (Profile& profile : file.profiles) {
      devices_.push_back(profile.device);
      profiles_.push_back(std::make_shared<const ServedProfile>(labelled(std::move(profile))));
    }
  }

  Status status() override {
    Status status{.version = COPYPLAN_LIBRARY_VERSION, .host = origin_.host};
    for (const auto& served : profiles_) {
      const Profile& profile = served->profile;
      status.devices.push_back(
          {.device = profile.device,
           .state = DeviceState::ready,
           .profile = ProfileSummary{only_generation, profile.measured_at, profile.effort, served->basis,
                                     served->basis_reason}});
    }
    return status;
  }

  std::vector<Device> devices() override { return devices_; }

  Snapshot profile(std::string_view selector, std::uint64_t known_generation) override {
    const auto& served = profiles_[select_device(devices_, selector)];
    return {only_generation, known_generation == only_generation ? nullptr : served};
  }

  std::vector<HistoryEntry> history(std::string_view selector) override {
    const Profile& only = profiles_[select_device(devices_, selector)]->profile;
    const bool imported = std::ranges::count(origin_.imported, only.device.id) > 0;
    return {{only.measured_at, only.effort, imported, only.device.fingerprint, only.readings}};
  }

  Status wait(std::optional<Seconds> /*timeout*/) override { return status(); }

  std::vector<ProbeOutcome> probe(const ProbeOrder& /*order*/, const ProbeObserver& /*observer*/) override {
    refuse("probe");
  }

  std::vector<Device> import_profiles(std::span<const Profile> /*profiles*/,
                                      const ImportOrder& /*order*/) override {
    refuse("import");
  }

 private:
  static constexpr std::uint64_t only_generation = 1;

  [[noreturn]] static void refuse(std::string_view verb) {
    throw Exception{
        Failure::bad_input,
        fmt::format("{} stores profiles, and a --profile file is only read; use --db or --socket", verb)};
  }

  ExportOrigin origin_;
  std::vector<Device> devices_;
  std::vector<std::shared_ptr<const ServedProfile>> profiles_;
};

}  // namespace

std::unique_ptr<Service> open_file_service(const std::string& path) {
  return std::make_unique<FileService>(path);
}

}  // namespace copyplan::client
