#include "service/inventory.hpp"

#include <sys/utsname.h>

#include <algorithm>
#include <utility>

#include <fmt/core.h>

#include "base/text.hpp"
#include "formats/model_members.hpp"
#include "planner/model/profile.hpp"
#include "store/digest.hpp"

namespace copyplan {
namespace {

std::string host_name() {
  utsname system{};
  uname(&system);
  return system.nodename;
}

// A profile's generation is a hash of its content, so that it stays the same across restarts.
std::uint64_t generation_of(ServedProfile& served) {
  Digest digest;
  auto all_series = std::exchange(served.profile.series, {});
  digest.add(dump_json(served_to_json(served)));
  for (const Series& series : all_series) {
    digest.add(dump_json(json_of(series.key)));
    for (const Point& point : series.curve.points()) {
      const Timing& timing = point.timing;
      for (const Seconds time : {timing.seconds, timing.low, timing.high, timing.cpu})
        digest.add_real(time.count());
      digest.add(point.bytes);
      digest.add(point.samples);
      digest.add(point.chunk_bytes);
      digest.add(name_of(point.routine));
    }
  }
  served.profile.series = std::move(all_series);
  return digest.value() % (max_bytes - 1) + 1;  // Exact in every JSON reader.
}

// A disturbed probe may replace a clean one if it measured more, since its figures are better than none.
bool covers_more(const Profile& profile, const Profile& earlier, const Policy& policy) {
  return (earlier.core_only && !profile.core_only) ||
         !measured_with_too_few(earlier, profile.cpus, policy).empty();
}

// A driver or kernel is not hardware: a change there only makes the profile stale.
std::string hardware_difference(const Device& measured, const Device& here) {
  const auto other = [](const char* what, const std::string& then, const std::string& now) {
    return fmt::format("it was measured {} {}, not {}", what, in_quotes(then), in_quotes(now));
  };
  if (measured.name != here.name) return other("on", measured.name, here.name);
  if (measured.id != here.id || measured.uuid != here.uuid)
    return other("on the device", measured.uuid, here.uuid);
  const Fingerprint& then = measured.fingerprint;
  if (then.cpu != here.fingerprint.cpu) return other("with the CPU", then.cpu, here.fingerprint.cpu);
  if (then.link != here.fingerprint.link) return other("over the link", then.link, here.fingerprint.link);
  return {};
}

enum class Likeness { same_device, same_model, same_api };

bool alike(const Device& measured, const Device& here, Likeness likeness) {
  if (measured.api != here.api) return false;
  if (likeness == Likeness::same_device) return measured.id == here.id;
  return likeness == Likeness::same_api || measured.name == here.name;
}

// For each device, its profile or null. The closest matches are made first.
std::vector<const Profile*> pair_up(std::span<const Profile> profiles, std::span<const Device> devices) {
  std::vector<const Profile*> chosen(devices.size());
  for (const Likeness likeness : {Likeness::same_device, Likeness::same_model, Likeness::same_api}) {
    for (const Profile& profile : profiles) {
      for (std::size_t i = 0; i < devices.size() && std::ranges::count(chosen, &profile) == 0; ++i) {
        if (chosen[i] == nullptr && alike(profile.device, devices[i], likeness)) chosen[i] = &profile;
      }
    }
  }
  return chosen;
}

// Which profile goes to which of the devices. Throws bad_input where the hardware differs and `force` is not
// set, or if no profile has a place. With `one_device`, the profiles that are not needed are passed over.
std::vector<StoredProfile> match_import(std::span<const Profile> profiles, std::span<const Device> devices,
                                        bool one_device, bool force) {
  const std::vector<const Profile*> chosen = pair_up(profiles, devices);
  std::vector<StoredProfile> records;
  for (std::size_t i = 0; i < devices.size(); ++i) {
    if (chosen[i] == nullptr) continue;
    const Device& measured = chosen[i]->device;
    if (chosen[i]->series.empty()) {
      throw Exception{Failure::bad_input, fmt::format("the profile of {} has no curves", label_of(measured))};
    }
    const std::string difference = hardware_difference(measured, devices[i]);
    if (!difference.empty() && !force) {
      throw Exception{
          Failure::bad_input,
          fmt::format("the profile for {} is from different hardware: {}; --force imports it all the same",
                      label_of(devices[i]), difference)};
    }
    Profile profile = *chosen[i];
    // A forced profile is the admin's choice, and no daemon is to refine it.
    if (!difference.empty()) profile.borrowed_from.clear();
    records.push_back({.device_id = devices[i].id,
                       .valid_for = difference.empty() ? measured.fingerprint : devices[i].fingerprint,
                       .imported = difference,
                       .profile = std::make_shared<const Profile>(std::move(profile))});
  }
  for (const Profile& profile : profiles) {
    if (std::ranges::count(chosen, &profile) != 0 || (!records.empty() && (force || one_device))) continue;
    throw Exception{
        Failure::bad_input,
        fmt::format("the profile of {} ({}) is from different hardware, and no {} device here is free to "
                    "take it{}",
                    label_of(profile.device), printable(profile.device.name), name_of(profile.device.api),
                    records.empty() ? "" : "; --force or --device imports the rest")};
  }
  return records;
}

}  // namespace

Inventory::Inventory(const std::string& database, std::optional<Settings> settings)
    : settings_{std::move(settings)},
      archive_{database, settings_ ? Archive::Role::daemon : Archive::Role::command},
      started_at_{timestamp_now()} {
  if (settings_) configure(*settings_);
}

Overview Inventory::overview() {
  Overview overview{.status = {.version = COPYPLAN_VERSION,
                               .started_at = started_at_,
                               .database = archive_.path(),
                               .storage_problem = archive_.problem(),
                               .problems = archive_.host().problems,
                               .notices = archive_.notices(),
                               .host = host_name(),
                               .expectations = settings_ ? settings_->doctor : Expectations{}}};
  std::map<std::string, Snapshot> in_use;
  for (const StoredDevice& stored : archive_.host().devices) {
    overview.devices.push_back(stored.device);
    DeviceStatus& status =
        overview.status.devices.emplace_back(DeviceStatus{stored.device, DeviceState::unprobed});
    Snapshot& snapshot = overview.snapshots.emplace_back();
    const StoredProfile* record = archive_.newest(stored.device.id);
    if (record == nullptr) continue;
    in_use[stored.device.id] = snapshot = snapshot_of(stored, *record);
    const ServedProfile& served = *snapshot.served;
    status.state = DeviceState::ready;
    status.profile = ProfileSummary{snapshot.generation, served.profile.measured_at, served.profile.effort,
                                    served.basis, served.basis_reason};
  }
  snapshots_ = std::move(in_use);
  return overview;
}

Snapshot Inventory::snapshot_of(const StoredDevice& device, const StoredProfile& record) {
  ServedProfile served = serve(device, record);
  if (settings_ && settings_->probe.max_age && served.basis != Basis::stale && record.imported.empty() &&
      timestamp_now() - served.profile.measured_at > *settings_->probe.max_age) {
    served.basis = Basis::stale;
    served.basis_reason = "it is older than the maximum age of " + format_time(*settings_->probe.max_age) +
                          (served.basis_reason.empty() ? "" : "; " + served.basis_reason);
  }
  const Snapshot& known = snapshots_[device.device.id];
  if (known.served && *known.served == served) return known;
  const std::uint64_t generation = generation_of(served);
  return {generation, std::make_shared<const ServedProfile>(std::move(served))};
}

Policy Inventory::policy_of(const Device& device) const {
  if (settings_) return settings_for(*settings_, device).policy;
  for (const StoredDevice& stored : archive_.host().devices) {
    if (stored.device.id == device.id) return stored.policy;
  }
  return {};
}

void Inventory::configure(const Settings& settings) {
  settings_ = settings;
  Discovery known{.problems = archive_.host().problems};
  for (const StoredDevice& stored : archive_.host().devices) known.devices.push_back(stored.device);
  adopt(known, archive_.host().stamp);
}

void Inventory::adopt(const Discovery& discovery, std::string stamp) {
  StoredHost host{.stamp = std::move(stamp), .problems = discovery.problems};
  for (const Device& device : discovery.devices) {
    // Two loader files may name one driver.
    if (std::ranges::any_of(host.devices, [&](const auto& other) { return other.device.id == device.id; }))
      continue;
    if (!settings_ || settings_for(*settings_, device).enabled) {
      host.devices.push_back({device, policy_of(device)});
    } else {
      host.problems.push_back(label_of(device) + " is disabled in the configuration");
    }
  }
  archive_.set_host(std::move(host));
  flush();
}

std::string Inventory::accept(const Device& device, Profile profile, const Policy& probed_under) {
  if (profile.series.empty()) {
    return profile.unavailable.empty() ? "nothing could be measured"
                                       : "nothing could be measured: " + profile.unavailable.front().reason;
  }
  const StoredProfile* held = archive_.newest(device.id);
  if (!profile.disturbance.empty() && held != nullptr && held->profile->disturbance.empty() &&
      held->valid_for == profile.device.fingerprint && !covers_more(profile, *held->profile, probed_under)) {
    return fmt::format("the probe was disturbed ({}), so the earlier profile stays", profile.disturbance);
  }
  // The driver may have changed since the last discovery.
  StoredHost host = archive_.host();
  for (StoredDevice& stored : host.devices) {
    if (stored.device.id == device.id) stored.device.fingerprint = profile.device.fingerprint;
  }
  archive_.set_host(std::move(host));
  const Fingerprint measured = profile.device.fingerprint;
  archive_.add({.device_id = device.id,
                .valid_for = measured,
                .probed_under = probed_under,
                .profile = std::make_shared<const Profile>(std::move(profile))});
  flush();
  return {};
}

void Inventory::mark_drifted(const Device& device, Timestamp measured_at, const std::string& evidence) {
  const StoredProfile* held = archive_.newest(device.id);
  if (evidence.empty() || held == nullptr || held->profile->measured_at != measured_at) return;
  archive_.set_drift(device.id, evidence);
  flush();
}

void Inventory::add_shared_links(const std::map<std::string, SharedLink>& by_device) {
  for (const auto& [device_id, link] : by_device) archive_.set_shared_link(device_id, link);
  flush();
}

std::vector<Device> Inventory::import_profiles(std::span<const Profile> profiles, const ImportOrder& order) {
  if (profiles.empty()) return {};
  const Overview before = overview();
  const Device& named = before.devices[before.select(order.device)];
  const auto candidates = order.device.empty() ? std::span{before.devices} : std::span{&named, 1};
  std::vector<Device> devices;
  for (StoredProfile& record : match_import(profiles, candidates, !order.device.empty(), order.force)) {
    devices.push_back(*std::ranges::find(candidates, record.device_id, &Device::id));
    archive_.add(std::move(record));
  }
  flush();
  return devices;
}

std::shared_ptr<const ServedProfile> Inventory::absent_profile(std::string_view id) {
  const auto stored = archive_.absent(id);
  if (!stored || (settings_ && !settings_for(*settings_, stored->first.device).enabled)) return nullptr;
  auto served = std::make_shared<ServedProfile>(serve(stored->first, stored->second));
  served->basis = Basis::stale;
  served->basis_reason.insert(0, served->basis_reason.empty() ? "" : "; ")
      .insert(0, "the device is absent now");
  return served;
}

std::vector<HistoryEntry> Inventory::history(std::string_view selector) {
  Overview present{.status = {.problems = archive_.host().problems}};
  for (const StoredDevice& stored : archive_.host().devices) present.devices.push_back(stored.device);
  const auto absent = archive_.absent(selector);
  const std::string id = absent ? absent->first.device.id : present.devices[present.select(selector)].id;
  std::vector<HistoryEntry> entries;
  for (const StoredProfile& record : archive_.history(id)) {
    const Profile& profile = *record.profile;
    entries.push_back({profile.measured_at, profile.effort, !record.imported.empty(),
                       profile.device.fingerprint, profile.readings});
  }
  return entries;
}

void Inventory::flush() { archive_.flush(settings_ ? settings_->history : Settings{}.history); }

}  // namespace copyplan
