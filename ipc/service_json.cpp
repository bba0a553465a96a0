#include "ipc/service_json.hpp"

#include <nlohmann/json.hpp>

#include "base/words.hpp"
#include "formats/profile_json.hpp"

namespace copyplan {
namespace {

constexpr std::pair<const char*, std::uint64_t Counters::*> counter_keys[] = {
    {"requests", &Counters::requests},
    {"plans", &Counters::plans},
    {"errors", &Counters::errors},
    {"connections", &Counters::connections},
    {"refused_connections", &Counters::refused_connections},
    {"probes", &Counters::probes},
    {"failed_probes", &Counters::failed_probes},
};

template <class Items, class Writer>
Json list_to_json(const Items& items, Writer writer) {
  Json list = Json::array();
  for (const auto& item : items) list.push_back(writer(item));
  return list;
}

template <class Reader>
auto list_from_json(const Json& list, Reader reader) {
  std::vector<decltype(reader(list))> items;
  for (const Json& item : list) items.push_back(reader(item));
  return items;
}

std::string text_at(const Json& json, const char* key) { return json.at(key).get<std::string>(); }

Timestamp date_at(const Json& json, const char* key) {
  return Timestamp{std::chrono::seconds{json.at(key).get<std::int64_t>()}};
}

template <Named Enum>
Enum word_at(const Json& json, const char* key) {
  return parse_named<Enum>(key, text_at(json, key));
}

Json device_status_to_json(const DeviceStatus& status) {
  Json json{{"device", device_to_json(status.device)},
            {"state", name_of(status.state)},
            {"reason", status.reason},
            {"progress", status.progress},
            {"failures", status.failures}};
  if (const auto& profile = status.profile) {
    json["profile"] = {{"generation", profile->generation},
                       {"measured_at", profile->measured_at.time_since_epoch().count()},
                       {"effort", name_of(profile->effort)},
                       {"basis", name_of(profile->basis)},
                       {"basis_reason", profile->basis_reason}};
  }
  return json;
}

DeviceStatus device_status_from_json(const Json& json) {
  DeviceStatus status{.device = device_from_json(json.at("device")),
                      .state = word_at<DeviceState>(json, "state"),
                      .reason = text_at(json, "reason"),
                      .progress = json.at("progress").get<double>(),
                      .failures = json.at("failures").get<int>()};
  if (const auto profile = json.find("profile"); profile != json.end() && !profile->is_null()) {
    status.profile = ProfileSummary{profile->at("generation").get<std::uint64_t>(),
                                    date_at(*profile, "measured_at"), word_at<Effort>(*profile, "effort"),
                                    word_at<Basis>(*profile, "basis"), text_at(*profile, "basis_reason")};
  }
  return status;
}

}  // namespace

Json service_status_to_json(const Status& status) {
  Json counters;
  for (const auto& [key, member] : counter_keys) counters[key] = status.counters.*member;
  return {
      {"version", status.version},         {"started_at", status.started_at.time_since_epoch().count()},
      {"database", status.database},       {"storage_problem", status.storage_problem},
      {"discovering", status.discovering}, {"devices", list_to_json(status.devices, device_status_to_json)},
      {"problems", status.problems},       {"notices", status.notices},
      {"counters", std::move(counters)}};
}

Status service_status_from_json(const Json& json) {
  Status status{.version = text_at(json, "version"),
                .started_at = date_at(json, "started_at"),
                .database = text_at(json, "database"),
                .storage_problem = text_at(json, "storage_problem"),
                .discovering = json.at("discovering").get<bool>(),
                .devices = list_from_json(json.at("devices"), device_status_from_json),
                .problems = json.at("problems").get<std::vector<std::string>>(),
                .notices = json.at("notices").get<std::vector<std::string>>()};
  for (const auto& [key, member] : counter_keys) json.at("counters").at(key).get_to(status.counters.*member);
  return status;
}

Json device_list_to_json(std::span<const Device> devices) { return list_to_json(devices, device_to_json); }
std::vector<Device> device_list_from_json(const Json& json) { return list_from_json(json, device_from_json); }

Json history_list_to_json(std::span<const HistoryEntry> history) {
  return list_to_json(history, [](const HistoryEntry& entry) -> Json {
    const Fingerprint& print = entry.fingerprint;
    return {{"measured_at", entry.measured_at.time_since_epoch().count()},
            {"effort", name_of(entry.effort)},
            {"imported", entry.imported},
            {"fingerprint",
             {{"driver", print.driver},
              {"link", print.link},
              {"cpu", print.cpu},
              {"kernel", print.kernel},
              {"probe_version", print.probe_version}}},
            {"readings", readings_to_json(entry.readings)}};
  });
}

std::vector<HistoryEntry> history_list_from_json(const Json& json) {
  return list_from_json(json, [](const Json& entry) {
    const Json& print = entry.at("fingerprint");
    return HistoryEntry{date_at(entry, "measured_at"),
                        word_at<Effort>(entry, "effort"),
                        entry.at("imported").get<bool>(),
                        {text_at(print, "driver"), text_at(print, "link"), text_at(print, "cpu"),
                         text_at(print, "kernel"), print.at("probe_version").get<int>()},
                        readings_from_json(entry.at("readings"))};
  });
}

Json probe_progress_to_json(const ProbeProgress& progress) {
  return {{"device", progress.device}, {"fraction", progress.fraction}, {"activity", progress.activity}};
}

ProbeProgress probe_progress_from_json(const Json& json) {
  return {text_at(json, "device"), json.at("fraction").get<double>(), text_at(json, "activity")};
}

Json probe_outcomes_to_json(std::span<const ProbeOutcome> outcomes) {
  return list_to_json(outcomes, [](const ProbeOutcome& outcome) {
    Json json{{"device", device_to_json(outcome.device)}, {"seconds", outcome.duration.count()}};
    if (!outcome.error.empty()) json["error"] = outcome.error;
    return json;
  });
}

std::vector<ProbeOutcome> probe_outcomes_from_json(const Json& json) {
  return list_from_json(json, [](const Json& outcome) {
    return ProbeOutcome{device_from_json(outcome.at("device")), Seconds{outcome.at("seconds").get<double>()},
                        outcome.value("error", "")};
  });
}

}  // namespace copyplan
