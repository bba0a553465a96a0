#pragma once

#include <functional>
#include <vector>

#include "base/error.hpp"
#include "planner/model/profile.hpp"
#include "probes/timing/samples.hpp"

namespace copyplan {

// A transfer ran and left the wrong bytes. Nothing measured of that strategy can be trusted.
class WrongBytes : public Exception {
 public:
  explicit WrongBytes(const std::string& message) : Exception{Failure::failed, message} {}
};

struct Observation {
  Sample sample;
  Sample release;  // Of an `allocate` experiment, which yields that series too.
};

// Takes one observation, with or without checking the bytes at the far end.
using Runner = std::function<Observation(bool check)>;

struct TimeLimits {
  Seconds longest{};    // The series ends before a size that would take longer than this.
  Seconds allowance{};  // For all samples of one point.
};

// How to measure one series.
struct Experiment {
  SeriesKey key;
  std::vector<Bytes> sizes;  // Ascending.
  TimeLimits limits;
  bool core = false;  // Every answer rests on it, so it is measured first and tuned in full.
  // Prepares to run at a point's size and setting.
  std::function<Runner(const Point&)> open;
};

}  // namespace copyplan
