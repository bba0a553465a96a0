#include "probes/job_json.hpp"

#include "formats/model_members.hpp"

namespace copyplan {

template <class Io>
void members(Io& io, Subject<Io, ProbeSettings> settings) {
  io.member("effort", settings.effort);
  io.member_unless("time_budget", settings.time_budget, std::nullopt);
  io.member("host_memory_cap", settings.host_memory_cap, {.any_64_bits = true});
  io.member("device_memory_cap", settings.device_memory_cap, {.any_64_bits = true});
  io.member("policy", settings.policy);
  io.member("core_only", settings.core_only, {.optional = true});
  io.member("own_processes", settings.own_processes, {.optional = true});
  io.member("yields", settings.yields, {.optional = true});
  io.member("neighbours", settings.neighbours, {.optional = true});
}

template <class Io>
void members(Io& io, Subject<Io, Discovery> discovery) {
  io.member("devices", discovery.devices);
  io.member("problems", discovery.problems);
  io.member("incomplete", discovery.incomplete, {.optional = true});
}

template <class Io>
void members(Io& io, Subject<Io, Occupancy> occupancy) {
  io.member_unless("processes", occupancy.processes, std::nullopt);
  io.member("detail", occupancy.detail);
  io.member("pids", occupancy.pids, {.least = INT32_MIN, .most = INT32_MAX, .optional = true});
  io.member("unlisted_bytes", occupancy.unlisted_bytes, {.optional = true, .any_64_bits = true});
  io.member("unlisted_load", occupancy.unlisted_load, {.optional = true});
  io.member("sibling_in_use", occupancy.sibling_in_use, {.optional = true});
  io.member("exclusive", occupancy.exclusive, {.optional = true});
}

Json probe_settings_to_json(const ProbeSettings& settings) { return json_of(settings, all_digits); }
ProbeSettings probe_settings_from_json(const Json& json) { return read_as<ProbeSettings>(json); }

Json discovery_to_json(const Discovery& discovery) { return json_of(discovery, all_digits); }
Discovery discovery_from_json(const Json& json) { return read_as<Discovery>(json); }

Json occupancy_to_json(const Occupancy& occupancy) { return json_of(occupancy, all_digits); }
Occupancy occupancy_from_json(const Json& json) { return read_as<Occupancy>(json); }

}  // namespace copyplan
