#include <fmt/core.h>

#include <algorithm>

#include "base/text.hpp"
#include "probes/discovery/discovery.hpp"
#include "probes/sweep/probe_plan.hpp"
#include "probes/sweep/refinement.hpp"

namespace copyplan {
namespace {

// How far a point or a piece size may lie from the line through its neighbours before more are measured.
constexpr double bend_tolerance = 0.1;
constexpr double step_tolerance = 0.2;
// A link's rate repeats within a few per cent, so a change of this much means that something else used it.
constexpr double drift_tolerance = 0.2;
// Of the budget, however long the driver took to start or to compile: late curves are better than none.
constexpr double least_sweep_share = 0.2;
// Someone is waiting for a first answer. The first two rounds may take longer, since one sample proves
// little.
constexpr Seconds core_sweep_time{0.6};
constexpr Seconds longest_core_sweep{3};

// Reports progress and looks out for other processes, a few times a second.
class ProbeMonitor {
 public:
  ProbeMonitor(const Device& device, int own_processes, const ProgressSink& progress, Seconds start,
               Seconds deadline)
      : nvml_{device},
        own_processes_{own_processes},
        progress_{progress},
        start_{start},
        deadline_{deadline} {}

  bool due() const { return now() >= next_; }

  void report(std::string activity) {
    progress_({std::min((now() - start_) / (deadline_ - start_), 0.99), std::move(activity)});
    // This process is one of them.
    if (const auto users = nvml_.occupancy(); users && users->processes.value_or(0) > 1 + own_processes_) {
      disturbance_ = fmt::format("another process used the device during the probe ({})", users->detail);
    }
    next_ = now() + Seconds{0.25};
  }

  const std::string& disturbance() const { return disturbance_; }

 private:
  Nvml nvml_;
  int own_processes_;
  const ProgressSink& progress_;
  Seconds start_;
  Seconds deadline_;
  Seconds next_{};
  std::string disturbance_;
};

std::vector<Unavailable> list_unavailable(ProbeBackend& backend, const Sweep& sweep,
                                          const std::vector<Series>& series) {
  std::vector<Unavailable> list;
  for (const CatalogueEntry& entry : catalogue()) {
    if (!entry.exists_on(backend.device().api)) continue;
    if (const auto reason = backend.lacks(entry.strategy)) {
      list.push_back({entry.strategy, *reason, false});
      continue;
    }
    const Term term = entry.bursts_only ? Term::burst : Term::transfer;
    const bool measured = std::ranges::any_of(series, [&](const Series& one) {
      return one.key.term == term && one.key.strategy == entry.strategy;
    });
    for (const Sweep::Failed& failed : sweep.failures()) {
      if (failed.key.term == term && failed.key.strategy == entry.strategy &&
          (failed.wrong_bytes || !measured)) {
        list.push_back({entry.strategy, failed.reason, true});
        break;
      }
    }
  }
  return list;
}

void collect(Profile& profile, ProbeBackend& backend, const Sweep& sweep) {
  profile.series = sweep.series();
  profile.unavailable = list_unavailable(backend, sweep, profile.series);
  std::erase_if(profile.series, [&](const Series& one) {
    return moves_data(one.key.term) && profile.why_unavailable(one.key.strategy);
  });
}

// Returns whether the two rounds that every point needs ended in time.
bool sweep_core(Sweep& sweep) {
  const Seconds start = now();
  sweep.round(start + longest_core_sweep);
  sweep.round(start + longest_core_sweep);
  while (now() < start + core_sweep_time && sweep.round(start + core_sweep_time)) continue;
  return now() < start + longest_core_sweep;
}

// Returns whether it ended in time.
bool sweep_all(Sweep& sweep, Profile& profile, ProbeBackend& backend, const ProbePlan& probe_plan,
               int refinements, Seconds deadline) {
  // Two rounds first, so that a single stray sample is not taken for a bend. Points added near the deadline
  // would get too few samples to be trusted.
  const Seconds last_refinement = deadline - (deadline - now()) * 0.2;
  sweep.round(deadline);
  for (int done = 0; sweep.round(deadline) && now() < deadline; ++done) {
    sweep.bisect_jumps(deadline);
    if (done >= refinements || now() > last_refinement) continue;
    collect(profile, backend, sweep);
    sweep.add_points_at_bends(bend_tolerance);
    if (done == refinements / 2) add_points_at_crossovers(sweep, profile);
    if (done % 2 == 1) continue;  // New series need their two rounds too.
    for (const SeriesKey& key : series_at_steps(profile.series, step_tolerance))
      sweep.add(probe_plan.shaped(key));
  }
  return now() <= deadline;
}

std::string describe_drift(const Profile& profile, Harness& harness, const ProbePlan& probe_plan) {
  // A CPU's rate varies with all else that the host does.
  const Readings& before = profile.readings;
  if (profile.device.kind != DeviceKind::gpu || before.strategy != pinned_copy) return {};
  const Readings after = take_readings(harness, probe_plan);
  if (std::abs(after.upload / before.upload - 1) <= drift_tolerance) return {};
  return fmt::format("uploads ran at {} when the probe began and at {} when it ended",
                     format_rate(before.bytes, before.upload), format_rate(after.bytes, after.upload));
}

}  // namespace

Profile probe_backend(std::shared_ptr<ProbeBackend> backend, const Device& device,
                      const ProbeSettings& settings, const ProgressSink& progress, Seconds start) {
  const EffortSettings effort = settings_of(settings.effort);
  const Seconds budget = settings.core_only ? longest_core_sweep : time_budget_of(settings);
  const Seconds planned_end = start + budget * effort.budget_share;
  ProbeMonitor monitor{device, settings.own_processes, progress, start, planned_end};
  monitor.report("opening the device");

  Harness harness{std::move(backend), settings, effort.largest};
  const ProbePlan probe_plan{harness, effort, settings.policy};
  Profile profile{.device = device,
                  .effort = settings.effort,
                  .ring_bytes = harness.ring_bytes(),
                  .core_only = settings.core_only};
  profile.readings = take_readings(harness, probe_plan);
  if (!settings.core_only) {
    monitor.report("overlap with kernels");
    profile.readings.overlaps = measure_overlaps(harness, probe_plan);
    profile.buffer_lives = measure_buffer_lives(harness, profile.readings);
  }

  const auto visiting = [&](const SeriesKey& key, Bytes size) {
    if (!monitor.due()) return;
    const bool moving = moves_data(key.term);
    monitor.report(fmt::format("{} {}, {}", moving ? name_of(key.strategy) : name_of(key.strategy.allocation),
                               moving ? name_of(key.direction) : name_of(key.term), format_size(size)));
  };
  const auto failed = [&](const Sweep::Failed& one) {
    harness.require_alive_after(one.key.strategy, one.reason);
  };
  Sweep sweep{effort.rules, {visiting, failed}};
  for (Experiment& experiment : settings.core_only ? probe_plan.core_experiments() : probe_plan.experiments())
    sweep.add(std::move(experiment));

  const Seconds deadline = std::max(planned_end, now() + budget * least_sweep_share);
  const bool in_time = settings.core_only ? sweep_core(sweep)
                                          : sweep_all(sweep, profile, harness.backend(), probe_plan,
                                                      effort.refinements, deadline);
  collect(profile, harness.backend(), sweep);

  monitor.report("checking for drift");
  profile.disturbance = monitor.disturbance();
  const bool cut_short = cut_short_at(profile) || sweep.was_cut_short({.strategy = pageable_copy});
  if (profile.disturbance.empty() && !in_time && cut_short) {
    profile.disturbance = fmt::format("the host was too busy for a time budget of {}", format_time(budget));
  }
  if (profile.disturbance.empty()) profile.disturbance = describe_drift(profile, harness, probe_plan);
  profile.measured_at = std::chrono::floor<std::chrono::seconds>(std::chrono::system_clock::now());
  profile.duration = now() - start;
  return profile;
}

Profile probe_device(const Device& device, const ProbeSettings& settings, const ProgressSink& progress) {
  const Seconds start = now();
  const Device present = find_again(device);
  return probe_backend(open_backend(present), present, settings, progress, start);
}

Readings spot_check(const Device& device, const ProbeSettings& settings) {
  Harness harness{open_backend(find_again(device)), settings, reading_bytes};
  const EffortSettings effort = settings_of(Effort::quick);
  const ProbePlan probe_plan{harness, effort, settings.policy};
  Readings readings = take_readings(harness, probe_plan);
  if (!settings.core_only) readings.overlaps = measure_overlaps(harness, probe_plan);
  return readings;
}

}  // namespace copyplan
