#include "ipc/service_json.hpp"

#include <nlohmann/json.hpp>

#include "base/words.hpp"
#include "formats/profile_json.hpp"

// In the protocol, a date is seconds since 1970.
template <>
struct nlohmann::adl_serializer<copyplan::Timestamp> {
  static void to_json(json& out, copyplan::Timestamp date) { out = date.time_since_epoch().count(); }
  static void from_json(const json& in, copyplan::Timestamp& date) {
    date = copyplan::Timestamp{std::chrono::seconds{in.get<std::int64_t>()}};
  }
};

// nlohmann/json finds to_json and from_json by their argument, also for the items of a list.
namespace copyplan {

template <Named Enum>
void to_json(Json& json, Enum word) {
  json = name_of(word);
}
template <Named Enum>
void from_json(const Json& json, Enum& word) {
  word = parse_named<Enum>("name", json.get<std::string>());
}

void to_json(Json& json, const Device& device) { json = device_to_json(device); }
void from_json(const Json& json, Device& device) { device = device_from_json(json); }
void to_json(Json& json, const Readings& readings) { json = readings_to_json(readings); }
void from_json(const Json& json, Readings& readings) { readings = readings_from_json(json); }

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Fingerprint, driver, link, cpu, kernel, probe_version)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(HistoryEntry, measured_at, effort, imported, fingerprint, readings)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(ProbeProgress, device, fraction, activity)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(ProfileSummary, generation, measured_at, effort, basis, basis_reason)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Counters, requests, plans, errors, connections, refused_connections,
                                   probes, failed_probes)

void to_json(Json& json, const DeviceStatus& status) {
  json = {{"device", status.device},
          {"state", status.state},
          {"reason", status.reason},
          {"progress", status.progress},
          {"failures", status.failures}};
  if (status.profile) json["profile"] = *status.profile;
}

void from_json(const Json& json, DeviceStatus& status) {
  status = {json.at("device"), json.at("state"), json.at("reason"), json.at("progress"), json.at("failures")};
  if (const Json profile = json.value("profile", Json{}); !profile.is_null())
    status.profile = profile.get<ProfileSummary>();
}

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Status, version, started_at, database, storage_problem, discovering,
                                   devices, problems, notices, counters)

void to_json(Json& json, const Expectations& expected) {
  json = Json::object();
  if (expected.gpus) json["gpus"] = *expected.gpus;
  if (expected.min_bytes_per_second) json["min_bytes_per_second"] = *expected.min_bytes_per_second;
  if (!expected.reference.empty()) json["reference"] = expected.reference;
}

void from_json(const Json& json, Expectations& expected) {
  if (json.contains("gpus")) expected.gpus = json["gpus"].get<int>();
  if (json.contains("min_bytes_per_second"))
    expected.min_bytes_per_second = json["min_bytes_per_second"].get<double>();
  expected.reference = json.value("reference", "");
}

void to_json(Json& json, const ProbeOutcome& outcome) {
  json = {{"device", outcome.device}, {"seconds", outcome.duration.count()}};
  if (!outcome.error.empty()) json["error"] = outcome.error;
}

void from_json(const Json& json, ProbeOutcome& outcome) {
  outcome = {json.at("device"), Seconds{json.at("seconds").get<double>()}, json.value("error", "")};
}

// A daemon of version 1 gives neither host nor expectations.
Json service_status_to_json(const Status& status) {
  Json json = status;
  json["host"] = status.host;
  json["expectations"] = status.expectations;
  return json;
}

Status service_status_from_json(const Json& json) {
  Status status = json;
  status.host = json.value("host", "");
  status.expectations = json.value("expectations", Expectations{});
  return status;
}

Json device_list_to_json(std::span<const Device> devices) { return devices; }
std::vector<Device> device_list_from_json(const Json& json) { return json; }

Json history_list_to_json(std::span<const HistoryEntry> history) { return history; }
std::vector<HistoryEntry> history_list_from_json(const Json& json) { return json; }

Json probe_progress_to_json(const ProbeProgress& progress) { return progress; }
ProbeProgress probe_progress_from_json(const Json& json) { return json; }

Json probe_outcomes_to_json(std::span<const ProbeOutcome> outcomes) { return outcomes; }
std::vector<ProbeOutcome> probe_outcomes_from_json(const Json& json) { return json; }

}  // namespace copyplan
