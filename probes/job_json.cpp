#include "probes/job_json.hpp"

#include <nlohmann/json.hpp>

#include "base/words.hpp"
#include "formats/profile_json.hpp"

namespace copyplan {
namespace {

Json devices_to_json(const std::vector<Device>& devices) {
  Json json = Json::array();
  for (const Device& device : devices) json.push_back(device_to_json(device));
  return json;
}

std::vector<Device> devices_from_json(const Json& json) {
  std::vector<Device> devices;
  for (const Json& device : json) devices.push_back(device_from_json(device));
  return devices;
}

}  // namespace

Json probe_settings_to_json(const ProbeSettings& settings) {
  Json json{{"effort", name_of(settings.effort)},
            {"host_memory_cap", settings.host_memory_cap},
            {"device_memory_cap", settings.device_memory_cap},
            {"policy", policy_to_json(settings.policy)},
            {"core_only", settings.core_only},
            {"own_processes", settings.own_processes},
            {"yields", settings.yields},
            {"neighbours", devices_to_json(settings.neighbours)}};
  if (settings.time_budget) json["time_budget"] = settings.time_budget->count();
  return json;
}

ProbeSettings probe_settings_from_json(const Json& json) {
  ProbeSettings settings{.effort = parse_named<Effort>("effort", json.at("effort").get<std::string>()),
                         .host_memory_cap = json.at("host_memory_cap").get<Bytes>(),
                         .device_memory_cap = json.at("device_memory_cap").get<Bytes>(),
                         .policy = policy_from_json(json.at("policy")),
                         .core_only = json.value("core_only", false),
                         .own_processes = json.value("own_processes", 0),
                         .yields = json.value("yields", false),
                         .neighbours = devices_from_json(json.value("neighbours", Json::array()))};
  if (json.contains("time_budget")) settings.time_budget = Seconds{json["time_budget"].get<double>()};
  return settings;
}

Json discovery_to_json(const Discovery& discovery) {
  return {{"devices", devices_to_json(discovery.devices)},
          {"problems", discovery.problems},
          {"incomplete", discovery.incomplete}};
}

Discovery discovery_from_json(const Json& json) {
  return {devices_from_json(json.at("devices")), json.at("problems").get<std::vector<std::string>>(),
          json.value("incomplete", false)};
}

Json occupancy_to_json(const Occupancy& occupancy) {
  Json json{{"detail", occupancy.detail},
            {"pids", occupancy.pids},
            {"unlisted_bytes", occupancy.unlisted_bytes},
            {"unlisted_load", occupancy.unlisted_load},
            {"sibling_in_use", occupancy.sibling_in_use},
            {"exclusive", occupancy.exclusive}};
  if (occupancy.processes) json["processes"] = *occupancy.processes;
  return json;
}

Occupancy occupancy_from_json(const Json& json) {
  Occupancy occupancy{.detail = json.at("detail").get<std::string>(),
                      .pids = json.value("pids", std::vector<int>{}),
                      .unlisted_bytes = json.value("unlisted_bytes", Bytes{}),
                      .unlisted_load = json.value("unlisted_load", 0),
                      .sibling_in_use = json.value("sibling_in_use", false),
                      .exclusive = json.value("exclusive", false)};
  if (json.contains("processes")) occupancy.processes = json["processes"].get<int>();
  return occupancy;
}

}  // namespace copyplan
