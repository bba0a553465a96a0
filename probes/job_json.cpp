#include "probes/job_json.hpp"

#include <nlohmann/json.hpp>

#include "base/words.hpp"
#include "formats/profile_json.hpp"

namespace copyplan {

Json probe_settings_to_json(const ProbeSettings& settings) {
  Json json{{"effort", name_of(settings.effort)},
            {"host_memory_cap", settings.host_memory_cap},
            {"device_memory_cap", settings.device_memory_cap},
            {"policy", policy_to_json(settings.policy)},
            {"core_only", settings.core_only},
            {"own_processes", settings.own_processes}};
  if (settings.time_budget) json["time_budget"] = settings.time_budget->count();
  return json;
}

ProbeSettings probe_settings_from_json(const Json& json) {
  ProbeSettings settings{.effort = parse_named<Effort>("effort", json.at("effort").get<std::string>()),
                         .host_memory_cap = json.at("host_memory_cap").get<Bytes>(),
                         .device_memory_cap = json.at("device_memory_cap").get<Bytes>(),
                         .policy = policy_from_json(json.at("policy")),
                         .core_only = json.value("core_only", false),
                         .own_processes = json.value("own_processes", 0)};
  if (json.contains("time_budget")) settings.time_budget = Seconds{json["time_budget"].get<double>()};
  return settings;
}

Json discovery_to_json(const Discovery& discovery) {
  Json devices = Json::array();
  for (const Device& device : discovery.devices) devices.push_back(device_to_json(device));
  return {{"devices", std::move(devices)}, {"problems", discovery.problems}};
}

Discovery discovery_from_json(const Json& json) {
  Discovery discovery{.problems = json.at("problems").get<std::vector<std::string>>()};
  for (const Json& device : json.at("devices")) discovery.devices.push_back(device_from_json(device));
  return discovery;
}

Json occupancy_to_json(const Occupancy& occupancy) {
  Json json{{"detail", occupancy.detail}, {"pids", occupancy.pids}};
  if (occupancy.processes) json["processes"] = *occupancy.processes;
  return json;
}

Occupancy occupancy_from_json(const Json& json) {
  Occupancy occupancy{.detail = json.at("detail").get<std::string>(),
                      .pids = json.value("pids", std::vector<int>{})};
  if (json.contains("processes")) occupancy.processes = json["processes"].get<int>();
  return occupancy;
}

}  // namespace copyplan
