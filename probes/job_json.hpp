#pragma once

#include "formats/model_members.hpp"
#include "probes/jobs.hpp"

// What Prober and its worker say to each other: a line of JSON with the job, then lines with "progress", and
// a last one with "result" or "error". It is private to the two, which are installed together.
namespace copyplan {

// A socket of its own, because drivers print to standard output.
inline constexpr int job_descriptor = 3;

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
  io.member("unknowable", occupancy.unknowable, {.optional = true});
  io.member("exclusive", occupancy.exclusive, {.optional = true});
}

template <class Io>
void members(Io& io, Subject<Io, Progress> progress) {
  io.member("fraction", progress.fraction);
  io.member("activity", progress.activity);
}

}  // namespace copyplan
