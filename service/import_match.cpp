#include "service/import_match.hpp"

#include <algorithm>

#include <fmt/core.h>

#include "base/text.hpp"

namespace copyplan {
namespace {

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

}  // namespace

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

}  // namespace copyplan
