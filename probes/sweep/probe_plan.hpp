#pragma once

#include "probes/sweep/sweep.hpp"
#include "probes/timing/harness.hpp"

namespace copyplan {

// All that differs between the efforts.
struct EffortSettings {
  Bytes largest;
  double budget_share;  // The rest of the time budget is for starting and ending the worker.
  Bytes size_step;      // Between the sizes of plain copies; the other series take twice that.
  Bytes width_step;     // Between the widths of rows and pieces; their counts take twice that.
  std::vector<int> threads;
  TimeLimits plain;
  TimeLimits special;  // Fresh and file memory, kernels and the CPU's reads.
  TimeLimits shaped;
  int refinements;  // In how many rounds points are added at bends, steps and crossovers.
  Sweep::Rules rules;
};

inline EffortSettings settings_of(Effort effort) {
  using namespace std::chrono_literals;
  switch (effort) {
    case Effort::quick:
      return {.largest = 64 * MiB,
              .budget_share = 0.7,
              .size_step = 4,
              .width_step = 16,
              .threads = {1, 4, 12},
              .plain = {40ms, 10ms},
              .special = {8ms, 2ms},
              .shaped = {2ms, 1ms},
              .refinements = 1,
              .rules = {{.tolerance = 0.05, .least_samples = 5, .most_samples = 12}, 2ms, 1}};
    case Effort::normal:
      return {.largest = GiB,
              .budget_share = 0.9,
              .size_step = 2,
              .width_step = 4,
              .threads = {1, 2, 4, 8, 12, 16},
              .plain = {250ms, 60ms},
              .special = {30ms, 12ms},
              .shaped = {6ms, 4ms},
              .refinements = 5,
              .rules = {{.tolerance = 0.015, .least_samples = 9, .most_samples = 40}, 9ms, 4, 0.12}};
    default:
      return {.largest = GiB,
              .budget_share = 0.95,
              .size_step = 2,
              .width_step = 2,
              .threads = {1, 2, 3, 4, 6, 8, 12, 16},
              .plain = {2s, 400ms},
              .special = {300ms, 60ms},
              .shaped = {20ms, 10ms},
              .refinements = 9,
              .rules = {{.tolerance = 0.007, .least_samples = 15, .most_samples = 100}, 40ms, 7, 0.12}};
  }
}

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
