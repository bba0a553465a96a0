#include "probes/prober.hpp"

#include <cstdlib>
#include <utility>

#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include "base/error.hpp"
#include "base/text.hpp"
#include "formats/profile_json.hpp"
#include "formats/verification_json.hpp"
#include "probes/job_json.hpp"
#include "probes/worker_process.hpp"

namespace copyplan {
namespace {

// Deadlines catch a hang, so they leave room for a loaded host. Without persistence mode, starting the
// driver takes seconds for each GPU.
constexpr Seconds job_deadline{120};

Seconds probe_deadline(const ProbeSettings& settings) { return 3 * time_budget_of(settings) + Seconds{60}; }

struct WorkerJob {
  Json job;
  Seconds deadline;
  ProgressSink progress;
  bool progress_renews_deadline = false;
};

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

Progress progress_from_json(const Json& json) {
  return {json.at("fraction").get<double>(), json.at("activity").get<std::string>()};
}

Exception error_from_json(const Json& json) {
  const auto failure = std::clamp(json.at("failure").get<Failure>(), Failure::failed, Failure::not_ready);
  return {failure, json.at("message").get<std::string>()};
}

Json run_errand(const std::filesystem::path& worker, const WorkerJob& task, std::stop_token stop) {
  using Clock = std::chrono::steady_clock;
  const auto allowed = std::chrono::duration_cast<Clock::duration>(task.deadline);
  auto deadline = Clock::now() + allowed;
  WorkerProcess process{worker, dump_json(task.job), std::move(stop)};
  while (const auto line = process.next_line(deadline)) {
    Json message = read_answer([&] { return parse_json(*line); });
    if (message.contains("result")) return std::move(message["result"]);
    if (message.contains("error")) throw read_answer([&] { return error_from_json(message["error"]); });
    const Progress progress = read_answer([&] { return progress_from_json(message.at("progress")); });
    if (task.progress) task.progress(progress);
    if (task.progress_renews_deadline) deadline = Clock::now() + allowed;
  }
  throw Exception{Failure::failed, fmt::format("the worker hung, and was killed at its deadline of {}",
                                               format_time(task.deadline))};
}

template <class Result>
Result run_for(Result (*reader)(const Json&), const std::filesystem::path& worker, const WorkerJob& task,
               std::stop_token stop) {
  const Json result = run_errand(worker, task, std::move(stop));
  return read_answer([&] { return reader(result); });
}

Json measuring_job(const char* name, const Device& device, const ProbeSettings& settings) {
  return {{"job", name}, {"device", device_to_json(device)}, {"settings", probe_settings_to_json(settings)}};
}

}  // namespace

Prober::Prober() : worker_{locate_worker()} {}
Prober::Prober(std::filesystem::path worker) : worker_{std::move(worker)} {}

Discovery Prober::discover(std::stop_token stop) const {
  const WorkerJob task{{{"job", "discover"}}, deadline_.value_or(job_deadline)};
  return run_for(discovery_from_json, worker_, task, std::move(stop));
}

Occupancy Prober::occupancy(const Device& device, std::stop_token stop) const {
  const WorkerJob task{{{"job", "occupancy"}, {"device", device_to_json(device)}},
                       deadline_.value_or(job_deadline)};
  return run_for(occupancy_from_json, worker_, task, std::move(stop));
}

Profile Prober::probe(const Device& device, const ProbeSettings& settings, const ProgressSink& progress,
                      std::stop_token stop) const {
  const WorkerJob task{measuring_job("probe", device, settings), deadline_.value_or(probe_deadline(settings)),
                       progress};
  return run_for(profile_from_json, worker_, task, std::move(stop));
}

Readings Prober::spot_check(const Device& device, const ProbeSettings& settings, std::stop_token stop) const {
  const WorkerJob task{measuring_job("spot_check", device, settings), deadline_.value_or(job_deadline)};
  return run_for(readings_from_json, worker_, task, std::move(stop));
}

Verification Prober::verify(const ServedProfile& served, const VerifySettings& settings,
                            const ProgressSink& progress, std::stop_token stop) const {
  const WorkerJob task{{{"job", "verify"},
                        {"served", served_to_json(served)},
                        {"seed", settings.seed},
                        {"cases", settings.cases}},
                       deadline_.value_or(job_deadline),
                       progress,
                       true};
  return run_for(verification_from_json, worker_, task, std::move(stop));
}

}  // namespace copyplan
