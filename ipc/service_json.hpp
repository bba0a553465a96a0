#pragma once

#include "formats/model_members.hpp"
#include "ipc/service.hpp"

// The service's values as the protocol spells them. They are written with all_digits.
namespace copyplan {

template <class Io>
void members(Io& io, Subject<Io, HistoryEntry> entry) {
  io.member("measured_at", entry.measured_at, {.unix_time = true});
  io.member("effort", entry.effort);
  io.member("imported", entry.imported);
  io.member("fingerprint", entry.fingerprint);
  io.member("readings", entry.readings, {.digits = profile_digits});
}

template <class Io>
void members(Io& io, Subject<Io, ProbeProgress> progress) {
  io.member("device", progress.device);
  io.member("fraction", progress.fraction);
  io.member("activity", progress.activity);
}

template <class Io>
void members(Io& io, Subject<Io, ProbeOutcome> outcome) {
  io.member("device", outcome.device);
  io.member("seconds", outcome.duration);
  io.member_unless("error", outcome.error, std::string{});
}

template <class Io>
void members(Io& io, Subject<Io, ProfileSummary> summary) {
  io.member("generation", summary.generation, {.any_64_bits = true});
  io.member("measured_at", summary.measured_at, {.unix_time = true});
  io.member("effort", summary.effort);
  io.member("basis", summary.basis);
  io.member("basis_reason", summary.basis_reason);
}

template <class Io>
void members(Io& io, Subject<Io, DeviceStatus> status) {
  io.member("device", status.device);
  io.member("state", status.state);
  io.member("reason", status.reason);
  io.member("progress", status.progress);
  io.member("failures", status.failures, {.most = INT32_MAX});
  io.member_unless("profile", status.profile, std::nullopt);
}

template <class Io>
void members(Io& io, Subject<Io, Counters> counters) {
  io.member("requests", counters.requests);
  io.member("plans", counters.plans);
  io.member("errors", counters.errors);
  io.member("connections", counters.connections);
  io.member("refused_connections", counters.refused_connections);
  io.member("probes", counters.probes);
  io.member("failed_probes", counters.failed_probes);
}

template <class Io>
void members(Io& io, Subject<Io, Expectations> expected) {
  io.member_unless("gpus", expected.gpus, std::nullopt, {.most = INT32_MAX});
  io.member_unless("min_bytes_per_second", expected.min_bytes_per_second, std::nullopt);
  io.member_unless("reference", expected.reference, std::string{});
}

template <class Io>
void members(Io& io, Subject<Io, Status> status) {
  io.member("version", status.version);
  io.member("started_at", status.started_at, {.unix_time = true});
  io.member("database", status.database);
  io.member("storage_problem", status.storage_problem);
  io.member("discovering", status.discovering);
  io.member("devices", status.devices);
  io.member("problems", status.problems);
  io.member("notices", status.notices);
  io.member("counters", status.counters);
  io.member("host", status.host);
  io.member("expectations", status.expectations);
}

inline Json service_status_to_json(const Status& status) { return json_of(status, all_digits); }

}  // namespace copyplan
