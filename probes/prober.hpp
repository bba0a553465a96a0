#pragma once

#include <filesystem>
#include <stop_token>

#include "probes/jobs.hpp"

namespace copyplan {

// Runs each job in a new copyplan-worker process, under a deadline, and blocks until it ends. A worker that
// fails, crashes, hangs or is stopped becomes an Exception, and is gone by then. So does one that yields.
class Prober {
 public:
  // Takes COPYPLAN_WORKER, else looks beside this program and in the libexec folder of its prefix.
  Prober();
  explicit Prober(std::filesystem::path worker) : worker_{std::move(worker)} {}

  const std::filesystem::path& worker() const { return worker_; }

  // One deadline for every job, in place of each job's own.
  void set_deadline(std::optional<Seconds> deadline) { deadline_ = deadline; }

  Discovery discover(std::stop_token stop = {}) const;
  Occupancy occupancy(const Device& device, std::stop_token stop = {}) const;
  Profile probe(const Device& device, const ProbeSettings& settings, const ProgressSink& progress,
                std::stop_token stop = {}) const;
  Readings spot_check(const Device& device, const ProbeSettings& settings, std::stop_token stop = {}) const;
  std::vector<SharedLink> copy_at_once(const std::vector<Device>& devices, bool yields,
                                       std::stop_token stop = {}) const;
  Verification verify(const ServedProfile& served, const VerifySettings& settings,
                      const ProgressSink& progress, std::stop_token stop = {}) const;

 private:
  struct Job;
  template <class Reader>
  auto run(const Job& job, Reader read_result, std::stop_token stop) const;

  std::filesystem::path worker_;
  std::optional<Seconds> deadline_;
};

}  // namespace copyplan
