#pragma once

#include <chrono>
#include <span>

#include "base/error.hpp"
#include "planner/model/curve.hpp"

namespace copyplan {

// A transfer ran and left the wrong bytes. Nothing measured of that strategy can be trusted.
class WrongBytes : public Exception {
 public:
  explicit WrongBytes(const std::string& message) : Exception{Failure::failed, message} {}
};

struct Sample {
  Seconds wall{};
  Seconds cpu{};

  friend Sample operator+(Sample a, Sample b) { return {a.wall + b.wall, a.cpu + b.cpu}; }
  friend Sample operator*(Sample a, double factor) { return {a.wall * factor, a.cpu * factor}; }
};

// The medians, with the tenth and ninetieth percentiles as the interval. Needs at least one sample.
Timing summarise(std::span<const Sample> samples);

// When a point has been sampled enough.
struct StoppingRule {
  double tolerance = 0;  // How far the median may be off, as a share of itself.
  int least_samples = 1;
  int most_samples = 1;
  Seconds allowance{};  // A slow point makes do with few samples once they have taken this long.

  bool settled(std::span<const Sample> samples) const;
};

// A sample that is shorter than this is preceded by an untimed one, which warms up the code path. In a longer
// sample the cold start is negligible.
inline constexpr Seconds warm_up_below{1e-3};
// The quickest calls take several runs to reach their pace.
inline int further_warm_ups(Seconds expected) { return expected < Seconds{25e-6} ? 3 : 0; }

inline Seconds now() { return std::chrono::steady_clock::now().time_since_epoch(); }

// Times what happens between its construction and stop.
class Stopwatch {
 public:
  Stopwatch();
  // Other threads' CPU time is booked only when they go to sleep, so `rest` is spent waiting for that.
  Sample stop(Seconds rest = {}) const;

 private:
  Seconds own_cpu_;
  Seconds others_cpu_;
  Seconds start_;
};

template <class Work>
Sample timed(Work work) {
  const Stopwatch watch;
  work();
  return watch.stop();
}

}  // namespace copyplan
