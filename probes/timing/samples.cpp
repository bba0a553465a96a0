#include "probes/timing/samples.hpp"

#include <algorithm>
#include <cmath>
#include <ctime>
#include <vector>

namespace copyplan {
namespace {

std::vector<Seconds> sorted(std::span<const Sample> samples, Seconds Sample::*member) {
  std::vector<Seconds> values(samples.size());
  std::transform(samples.begin(), samples.end(), values.begin(),
                 [&](const Sample& one) { return one.*member; });
  std::sort(values.begin(), values.end());
  return values;
}

Seconds quantile(const std::vector<Seconds>& ascending, double share) {
  const double place = share * static_cast<double>(ascending.size() - 1);
  const auto below = static_cast<std::size_t>(place);
  const std::size_t above = std::min(below + 1, ascending.size() - 1);
  return ascending[below] + (ascending[above] - ascending[below]) * (place - static_cast<double>(below));
}

Seconds cpu_clock(clockid_t clock) {
  timespec time{};
  clock_gettime(clock, &time);
  return std::chrono::seconds{time.tv_sec} + std::chrono::nanoseconds{time.tv_nsec};
}

Seconds other_threads_cpu() {
  const Seconds all = cpu_clock(CLOCK_PROCESS_CPUTIME_ID);
  return all - cpu_clock(CLOCK_THREAD_CPUTIME_ID);
}

}  // namespace

Timing summarise(std::span<const Sample> samples) {
  const auto walls = sorted(samples, &Sample::wall);
  // Noise only ever adds time, so of two samples the lower is the better guess.
  const bool two = samples.size() == 2;
  const double middle = two ? 0 : 0.5;
  return {quantile(walls, middle), quantile(walls, two ? 0 : 0.1), quantile(walls, 0.9),
          quantile(sorted(samples, &Sample::cpu), middle)};
}

bool StoppingRule::settled(std::span<const Sample> samples) const {
  const auto count = static_cast<int>(samples.size());
  if (count == 0) return false;
  const auto walls = sorted(samples, &Sample::wall);
  const Seconds median = quantile(walls, 0.5);
  // Three is the fewest whose median ignores an outlier; a point that takes the whole allowance gets two.
  if (count >= most_samples || (median * count >= allowance && count >= (median >= allowance ? 2 : 3)))
    return true;
  // The median's 95% confidence interval, estimated as for the notch of a box plot.
  const Seconds uncertainty = (quantile(walls, 0.75) - quantile(walls, 0.25)) * 1.58 / std::sqrt(count);
  return count >= least_samples && uncertainty <= median * tolerance;
}

Stopwatch::Stopwatch() {
  others_cpu_ = other_threads_cpu();
  own_cpu_ = cpu_clock(CLOCK_THREAD_CPUTIME_ID);
  start_ = now();
}

Sample Stopwatch::stop(Seconds rest) const {
  const Seconds end = now();
  // A clock tick is the floor, so that a ratio of two times always exists.
  const Seconds wall = std::max(end - start_, Seconds{1e-9});
  // The clocks' own calls are outside the wall time, and must not count as CPU time either.
  const Seconds own = std::min(cpu_clock(CLOCK_THREAD_CPUTIME_ID) - own_cpu_, wall);
  while (now() < end + rest) {
  }
  return {wall, own + std::max(other_threads_cpu() - others_cpu_, Seconds{})};
}

}  // namespace copyplan
