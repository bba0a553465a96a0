#include "cli/host_checks.hpp"

#include <algorithm>
#include <climits>
#include <cstdlib>
#include <set>
#include <utility>

#include "base/parse.hpp"
#include "base/text.hpp"
#include "cli/render/output.hpp"
#include "formats/profile_json.hpp"
#include "service/health/checks.hpp"
#include "service/probe_runner.hpp"
#include "store/reader.hpp"

namespace copyplan::cli {
namespace {

void probe_unprobed(Source& source, std::string_view selector) {
  const std::vector<DeviceStatus> all = source.service().status().devices;
  if (all.empty()) return;
  const std::size_t chosen = select_device(source.service().devices(), selector);
  for (const DeviceStatus& each : selector.empty() ? std::span{all} : std::span{all}.subspan(chosen, 1)) {
    if (each.profile) continue;
    try {
      source.served(each.device.id);
    } catch (const Exception& error) {
      print_notice(label_of(each.device) + " has no profile: " + error.what());
    }
  }
}

// Those to take as they are: asking a database's service for a stale or a short profile would start a probe.
std::vector<ServedProfile> stored_profiles(const Source& source, const Status& status,
                                           std::string_view selector) {
  if (source.kind() != SourceKind::database || !status.storage_problem.empty()) return {};
  const std::vector<Device> devices = devices_in(status);
  std::set<std::string> ids;
  for (std::size_t i = 0; i < devices.size(); ++i) {
    const auto& profile = status.devices[i].profile;
    const bool asked_about = selector.empty() || i == select_device(devices, selector);
    if (profile && (profile->basis == Basis::stale || !asked_about)) ids.insert(devices[i].id);
  }
  if (ids.empty()) return {};
  std::vector<ServedProfile> stored = read_served_profiles(source.path());
  std::erase_if(stored, [&](const ServedProfile& served) { return !ids.contains(served.profile.device.id); });
  return stored;
}

// Measures in worker processes of its own, so that it needs no right to command the daemon.
class SpotChecker {
 public:
  explicit SpotChecker(Source& source) : source_{source} {}

  bool sees(const Device& device) {
    return std::ranges::count(discovery().devices, device.id, &Device::id) > 0;
  }

  SpotCheck measure(const DeviceRecord& record) {
    const Device& device = record.status.device;
    if (!sees(device)) return {SpotCheck::Result::absent, absence_};
    SpotCheck spot;
    try {
      spot.reason = why_busy(device);
      if (!spot.reason.empty()) return spot;
      source_.progress().show("Measuring " + label_of(device), 0, "a spot check");
      spot = attempt(record);
      source_.progress().clear();
      // A job that started meanwhile would make a sound device look slow or broken.
      if (std::string reason = why_busy(device); !reason.empty()) return {.reason = std::move(reason)};
    } catch (const Exception& error) {
      return {.reason = std::string{"could not tell whether it is in use: "} + error.what()};
    }
    return spot;
  }

  std::map<std::string, SharedLink> measure_at_once(std::span<const DeviceRecord> records) {
    std::vector<Device> devices;
    for (const DeviceRecord& record : records) {
      if (record.served && can_copy_at_once(*record.served) && sees(record.status.device))
        devices.push_back(record.status.device);
    }
    try {
      if (!prober_ || !why_service_is_busy().empty()) return {};
      return ProbeRunner{*prober_, ProbeTrigger::ordered}.measure_shared_links(devices);
    } catch (const Exception& error) {
      if (error.failure() != Failure::not_ready)
        print_notice(std::string{"the GPUs were not measured all at once: "} + error.what());
      return {};
    }
  }

  // The first call may reuse what the drivers said a moment ago.
  std::vector<Device> list_devices() {
    if (std::exchange(listed_, true)) discovery_.reset();
    return discovery().devices;
  }

 private:
  const Discovery& discovery() {
    if (discovery_) return *discovery_;
    absence_ = source_.kind() == SourceKind::file ? "the device is not on this machine"
                                                  : "this process's drivers do not list the device";
    try {
      prober_.emplace();
      return discovery_.emplace(prober_->discover());
    } catch (const Exception& error) {
      absence_ = std::string{"looking for devices failed: "} + error.what();
      return discovery_.emplace();
    }
  }

  std::string why_service_is_busy() {
    for (const DeviceStatus& each : source_.service().status().devices) {
      if (each.state == DeviceState::probing || each.state == DeviceState::checking) {
        return "the service is measuring " + label_of(each.device);
      }
    }
    return {};
  }

  // Empty if it is idle, or if there is no way to tell.
  std::string why_busy(const Device& device) {
    const std::string reason = why_service_is_busy();
    return reason.empty() ? copyplan::why_busy(occupancy_of(*prober_, device)) : reason;
  }

  SpotCheck attempt(const DeviceRecord& record) {
    const ProbeSettings settings{.policy = record.served ? record.served->policy : Policy{}};
    try {
      return {SpotCheck::Result::measured, {}, prober_->spot_check(record.status.device, settings)};
    } catch (const Exception& error) {
      return {SpotCheck::Result::failed, error.what()};
    }
  }

  Source& source_;
  std::optional<Prober> prober_;
  std::optional<Discovery> discovery_;
  std::string absence_;
  bool listed_ = false;
};

// Each option replaces the configuration's setting.
Expectations expectations_of(Source& source, const Arguments& arguments) {
  Expectations expected = source.service().status().expectations;
  // Whoever asks about one device may not be meant to see the others.
  if (arguments.has("--device")) expected.gpus.reset();
  const auto parse_gpus = [](std::string_view text) {
    return text == "0" ? 0 : static_cast<int>(std::min<std::uint64_t>(parse_count(text), INT_MAX));
  };
  if (const auto gpus = arguments.parsed("--expect-gpus", parse_gpus)) expected.gpus = gpus;
  if (const auto rate = arguments.parsed("--min-bandwidth", parse_rate)) expected.min_bytes_per_second = rate;
  if (arguments.has("--reference")) expected.reference = arguments.text("--reference");
  return expected;
}

std::vector<Profile> load_reference(std::string_view path) {
  ExportFile file = load_export_file(std::string{path}, ExportParts::without_series);
  std::erase_if(file.profiles, [&](const Profile& profile) {
    return std::ranges::count(file.origin.imported, profile.device.id) > 0;
  });
  if (file.profiles.empty())
    throw Exception{Failure::bad_input,
                    printable(path) + ": it holds no profile that was measured on its host"};
  return std::move(file.profiles);
}

}  // namespace

std::vector<DeviceRecord> read_records(Source& source, std::string_view selector) {
  if (source.kind() == SourceKind::database) probe_unprobed(source, selector);
  Service& service = source.service();
  const Status status = service.status();
  std::vector<ServedProfile> stored = stored_profiles(source, status, selector);
  std::vector<DeviceRecord> records;
  for (const DeviceStatus& each : status.devices) {
    const auto found =
        std::ranges::find(stored, each.device.id, [](const auto& one) { return one.profile.device.id; });
    if (found == stored.end() || !each.profile) {
      records.push_back(read_record(service, each));
      continue;
    }
    found->basis = each.profile->basis;
    found->basis_reason = each.profile->basis_reason;
    records.push_back({each, std::make_shared<const ServedProfile>(*found), service.history(each.device.id)});
  }
  return records;
}

std::vector<Option> check_options() {
  return {{"--device", "DEVICE", "Only this device: cuda:0, opencl:1, a UUID or a PCI address."},
          {"--no-measure", "", "Judge by the stored probes alone. No failure can then be confirmed."}};
}

Requirements read_requirements(Source& source, const Arguments& arguments) {
  const Expectations expected = expectations_of(source, arguments);
  Requirements required{expected.gpus, expected.min_bytes_per_second};
  if (!expected.reference.empty())
    required.reference = parse_option("the reference", expected.reference, load_reference);
  return required;
}

const DeviceRecord* chosen_record(std::span<const DeviceRecord> records, const Arguments& arguments) {
  if (!arguments.has("--device")) return nullptr;
  return &records[select_device(devices_of(records), arguments.text("--device"))];
}

std::vector<Finding> check_host(Source& source, std::span<const DeviceRecord> records,
                                const Arguments& arguments, const Requirements& required) {
  const DeviceRecord* chosen = chosen_record(records, arguments);
  const std::vector<Device> devices = devices_of(records);
  SpotChecker checker{source};
  const bool elsewhere =
      source.kind() == SourceKind::file &&
      std::none_of(devices.begin(), devices.end(), [&](const Device& each) { return checker.sees(each); });

  DoctorInput input{.records = records,
                    .only_device_id = chosen ? chosen->status.device.id : "",
                    .expected_gpus = required.gpus,
                    .min_bytes_per_second = required.min_bytes_per_second,
                    .reference = required.reference};
  input.read_host = [&] {
    if (elsewhere) return HostFacts{.why_unread = "the profiles are of another machine"};
    const char* vendors = std::getenv("OCL_ICD_VENDORS");
    return read_host("/", devices, vendors ? vendors : "");
  };
  if (elsewhere || !arguments.has("--no-measure")) {
    input.measure = [&](const DeviceRecord& record) { return checker.measure(record); };
  }
  if (!elsewhere && !arguments.has("--no-measure")) {
    input.list_devices = [&] { return checker.list_devices(); };
    if (!chosen) input.measure_at_once = [&] { return checker.measure_at_once(records); };
  }
  return examine(input);
}

}  // namespace copyplan::cli
