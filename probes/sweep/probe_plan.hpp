#pragma once

#include "probes/sweep/effort.hpp"
#include "probes/timing/harness.hpp"

namespace copyplan {

// Which series a probe measures, and how. docs/profiles.md has the method.
class ProbePlan {
 public:
  ProbePlan(Harness& harness, const EffortSettings& effort, const Policy& policy)
      : harness_{harness}, effort_{effort}, policy_{policy} {}

  // In the catalogue for this API, offered by the device, and not forbidden.
  bool runs(Strategy strategy) const;
  std::vector<Experiment> experiments() const;
  // Those that answer a request of needs_only_core.
  std::vector<Experiment> core_experiments() const;
  // For any key of rows or pieces, so that widths can be added.
  Experiment shaped(const SeriesKey& key) const;

 private:
  using List = std::vector<Experiment>;

  void add_copies(List& list, Direction direction) const;
  void add_first_touches(List& list, Direction direction) const;
  void add_cache_effects(List& list, Direction direction) const;
  void add_kernels(List& list, Direction direction) const;
  void add_shapes(List& list, Direction direction) const;
  void add_duplex(List& list) const;
  void add_bursts(List& list) const;
  void add_allocations(List& list) const;
  void add_cpu_work(List& list) const;

  Experiment transfers(const SeriesKey& key, std::vector<Bytes> sizes, TimeLimits limits) const;
  Experiment in_place(const SeriesKey& key, std::vector<Bytes> sizes) const;
  Experiment allocation_times(const SeriesKey& key, Strategy prepared_for, Bytes largest) const;
  std::vector<int> thread_counts(Strategy strategy, const std::vector<int>& wanted) const;

  Harness& harness_;
  const EffortSettings& effort_;
  const Policy& policy_;
};

// probe_device, once the device is open. The time budget counts from `start`.
Profile probe_backend(std::shared_ptr<ProbeBackend> backend, const Device& device,
                      const ProbeSettings& settings, const ProgressSink& progress, Seconds start);

// The size of every reading, whatever the effort, so that any two can be compared.
inline constexpr Bytes reading_bytes = 64 * MiB;

// Takes every reading except the overlaps.
Readings take_readings(Harness& harness, const ProbePlan& probe_plan);

// A combination that cannot run is left out.
std::vector<Overlap> measure_overlaps(Harness& harness, const ProbePlan& probe_plan);

// Empty unless the API has implicit transfers.
std::vector<BufferLife> measure_buffer_lives(Harness& harness, const Readings& readings);

}  // namespace copyplan
