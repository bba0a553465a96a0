#include "service/health/fleet.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <set>

#include "base/text.hpp"

namespace copyplan {
namespace {

using Members = std::vector<const FleetDevice*>;
using Attribute = std::string (*)(const Profile&);

std::string model_of(const Profile& profile) {
  return fmt::format("{} {}", name_of(profile.device.api), profile.device.name);
}
std::string cpu_of(const Profile& profile) { return profile.device.fingerprint.cpu; }
std::string slot_of(const Profile& profile) { return profile.device.fingerprint.link; }
std::string driver_of(const Profile& profile) { return profile.device.fingerprint.driver; }
std::string kernel_of(const Profile& profile) { return profile.device.fingerprint.kernel; }
std::string copy_of(const Profile& profile) {
  return fmt::format("{} of {}", name_of(profile.readings.strategy), format_size(profile.readings.bytes));
}
std::string loaded_link_of(const Profile& profile) {
  return link_text(profile.readings.link.generation, profile.readings.link.width);
}

// Which GPUs share a switch is the board's design, so their peers are those in the same place on other hosts.
std::string place_of(const Profile& profile) {
  const auto& shared = profile.readings.shared;
  return fmt::format("{} {}", profile.device.ordinal, shared ? shared->others.size() : 0);
}

// What may explain a slow device.
constexpr std::array<std::pair<std::string_view, Attribute>, 6> explanatory_attributes{{
    {"link under load", loaded_link_of},
    {"fastest link", slot_of},
    {"CPU", cpu_of},
    {"driver", driver_of},
    {"kernel", kernel_of},
    {"test copy", copy_of},
}};

// The largest part first.
std::vector<Members> split_by(const Members& members, Attribute attribute) {
  std::map<std::string, Members> by_value;
  for (const FleetDevice* member : members) by_value[attribute(member->profile)].push_back(member);
  std::vector<Members> parts;
  parts.reserve(by_value.size());
  for (auto& [value, part] : by_value) parts.push_back(std::move(part));
  std::ranges::stable_sort(parts, std::greater{}, [](const Members& part) { return part.size(); });
  return parts;
}

std::string commonest(const Members& members, Attribute attribute) {
  return attribute(split_by(members, attribute).front().front()->profile);
}

std::size_t count_hosts(const Members& members) {
  std::set<std::string_view> hosts;
  for (const FleetDevice* member : members) hosts.insert(member->host);
  return hosts.size();
}

// A value that at least `least_hosts` hosts share is taken to be intended, and gets its own group. A rarer
// value may be the fault that we are looking for, so its devices stay in the largest group.
std::vector<Members> split_by_design(const Members& members, Attribute attribute, std::size_t least_hosts) {
  std::vector<Members> designs;
  for (Members& part : split_by(members, attribute)) {
    if (designs.empty() || count_hosts(part) >= least_hosts) {
      designs.push_back(std::move(part));
    } else {
      designs.front().insert(designs.front().end(), part.begin(), part.end());
    }
  }
  return designs;
}

// Zero if none has that rate.
double sound_rate_among(const Members& members, const RateKind& kind) {
  std::vector<double> rates;
  for (const FleetDevice* member : members) {
    if (const double rate = rate_of(member->profile.readings, kind); rate > 0) rates.push_back(rate);
  }
  return rates.empty() ? 0 : typical_sound_rate(std::move(rates));
}

std::map<const FleetDevice*, std::vector<Shortfall>> find_shortfalls(const Members& members) {
  std::map<const FleetDevice*, std::vector<Shortfall>> shortfalls;
  for (const RateKind& kind : rate_kinds) {
    for (const Members& peers : kind.at_once ? split_by(members, place_of) : std::vector<Members>{members}) {
      const double sound = sound_rate_among(peers, kind);
      for (const FleetDevice* member : peers) {
        const double rate = rate_of(member->profile.readings, kind);
        if (rate > 0 && rate < sound * trailing_share(member->profile.device.kind))
          shortfalls[member].push_back({&kind, rate, sound});
      }
    }
  }
  return shortfalls;
}

void add_differences(std::span<TrailingDevice> trailing, const Members& sound) {
  for (const auto& [what, attribute] : explanatory_attributes) {
    const std::string usual = sound.empty() ? "" : commonest(sound, attribute);
    for (TrailingDevice& each : trailing) {
      const std::string own = attribute(each.device->profile);
      if (own != usual && !own.empty() && !usual.empty())
        each.differences.push_back(fmt::format("its {} is {}, not {}", what, own, usual));
    }
  }
  for (TrailingDevice& each : trailing) {
    if (const std::string& disturbance = each.device->profile.disturbance; !disturbance.empty())
      each.differences.push_back("its probe was disturbed: " + disturbance);
  }
}

void add_group(FleetComparison& comparison, const Members& members) {
  auto shortfalls = find_shortfalls(members);
  Members sound = members;
  std::erase_if(sound, [&](const FleetDevice* member) { return shortfalls.contains(member); });
  const std::size_t before = comparison.trailing.size();
  for (auto& [device, own] : shortfalls) {
    std::ranges::stable_sort(own, {}, &Shortfall::share);
    comparison.trailing.push_back({device, comparison.groups.size(), std::move(own)});
  }
  add_differences(std::span{comparison.trailing}.subspan(before), sound);
  const Members& usual = sound.empty() ? members : sound;
  comparison.groups.push_back({members, count_hosts(members), commonest(usual, cpu_of),
                               commonest(usual, slot_of), sound_rate_among(members, rate_kinds[0]),
                               sound_rate_among(members, rate_kinds[1])});
}

}  // namespace

FleetComparison compare_fleet(std::span<const FleetDevice> devices) {
  Members all;
  for (const FleetDevice& device : devices) all.push_back(&device);
  FleetComparison comparison;
  for (const Members& model : split_by(all, model_of)) {
    for (const Members& platform : split_by_design(model, cpu_of, 2)) {
      // A narrow slot is a design where most hosts have one. No fault gives a host another CPU.
      const std::size_t most_hosts = std::max<std::size_t>(count_hosts(platform) / 2 + 1, 2);
      for (const Members& group : split_by_design(platform, slot_of, most_hosts))
        add_group(comparison, group);
    }
  }
  std::ranges::stable_sort(comparison.trailing, {},
                           [](const TrailingDevice& each) { return each.shortfalls.front().share(); });
  return comparison;
}

}  // namespace copyplan
