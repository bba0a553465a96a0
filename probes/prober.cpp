#include "probes/prober.hpp"

#include <cstdlib>
#include <utility>

#include <fmt/core.h>

#include "base/error.hpp"
#include "base/text.hpp"
#include "formats/plan_json.hpp"
#include "probes/job_json.hpp"
#include "probes/worker_process.hpp"

namespace copyplan {
namespace {

// Deadlines catch a hang, so they leave room for a loaded host. Without persistence mode, starting the
// driver takes seconds for each GPU.
constexpr Seconds job_deadline{120};

std::filesystem::path locate_worker() {
  if (const char* named = secure_getenv("COPYPLAN_WORKER"); named != nullptr && *named != '\0') return named;
  std::error_code ignored;
  const auto folder = std::filesystem::read_symlink("/proc/self/exe", ignored).parent_path();
  const auto prefix = folder.parent_path();
  for (const auto& place :
       {folder, prefix / COPYPLAN_LIBEXECDIR / "copyplan", prefix / COPYPLAN_LIBEXECDIR}) {
    if (std::filesystem::exists(place / "copyplan-worker", ignored)) return place / "copyplan-worker";
  }
  return folder / "copyplan-worker";
}

template <class Reader>
auto read_answer(Reader reader) {
  try {
    return reader();
  } catch (const std::exception& error) {
    throw Exception{Failure::failed, fmt::format("the worker's answer makes no sense: {}", error.what())};
  }
}

Exception error_from_json(const Json& json) {
  const auto failure = std::clamp(json.at("failure").get<Failure>(), Failure::failed, Failure::not_ready);
  return {failure, json.at("message").get<std::string>()};
}

Json measuring_job(const char* name, const Device& device, const ProbeSettings& settings) {
  return {{"job", name}, {"device", device_to_json(device)}, {"settings", json_of(settings, all_digits)}};
}

}  // namespace

struct Prober::Job {
  Json description;
  ProgressSink progress;
  Seconds deadline = job_deadline;
  bool progress_renews_deadline = false;
};

template <class Reader>
auto Prober::run(const Job& job, Reader read_result, std::stop_token stop) const {
  using Clock = std::chrono::steady_clock;
  const Seconds limit = deadline_.value_or(job.deadline);
  const auto allowed = std::chrono::duration_cast<Clock::duration>(limit);
  auto deadline = Clock::now() + allowed;
  WorkerProcess process{worker_, dump_json(job.description), std::move(stop)};
  while (const auto line = process.next_line(deadline)) {
    Json message = read_answer([&] { return parse_json(*line); });
    if (message.contains("result")) return read_answer([&] { return read_result(message["result"]); });
    if (message.contains("error")) throw read_answer([&] { return error_from_json(message["error"]); });
    const Progress progress = read_answer([&] { return read_as<Progress>(message.at("progress")); });
    if (job.progress) job.progress(progress);
    if (job.progress_renews_deadline) deadline = Clock::now() + allowed;
  }
  throw Exception{Failure::failed,
                  "the worker hung, and was killed at its deadline of " + format_time(limit)};
}

Prober::Prober() : worker_{locate_worker()} {}

Discovery Prober::discover(std::stop_token stop) const {
  return run({{{"job", "discover"}}}, read_as<Discovery>, std::move(stop));
}

Occupancy Prober::occupancy(const Device& device, std::stop_token stop) const {
  return run({{{"job", "occupancy"}, {"device", device_to_json(device)}}}, read_as<Occupancy>,
             std::move(stop));
}

Profile Prober::probe(const Device& device, const ProbeSettings& settings, const ProgressSink& progress,
                      std::stop_token stop) const {
  const Seconds deadline = 3 * time_budget_of(settings) + Seconds{60};
  return run({measuring_job("probe", device, settings), progress, deadline}, profile_from_json,
             std::move(stop));
}

Readings Prober::spot_check(const Device& device, const ProbeSettings& settings, std::stop_token stop) const {
  return run({measuring_job("spot_check", device, settings)}, read_as<Readings>, std::move(stop));
}

std::vector<SharedLink> Prober::copy_at_once(const std::vector<Device>& devices, bool yields,
                                             std::stop_token stop) const {
  Json job = json_of(Discovery{devices}, all_digits);
  job["job"] = "at_once";
  job["yields"] = yields;
  return run({job}, read_as<std::vector<SharedLink>>, std::move(stop));
}

Verification Prober::verify(const ServedProfile& served, const VerifySettings& settings,
                            const ProgressSink& progress, std::stop_token stop) const {
  const Json job{{"job", "verify"},
                 {"served", served_to_json(served)},
                 {"seed", settings.seed},
                 {"cases", settings.cases}};
  return run({job, progress, job_deadline, true}, verification_from_json, std::move(stop));
}

}  // namespace copyplan
