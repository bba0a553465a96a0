#pragma once

#include "probes/sweep/sweep.hpp"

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

}  // namespace copyplan
