#include "probes/sweep/sweep.hpp"

#include <algorithm>
#include <bit>

#include "transfer/staging/engine.hpp"

namespace copyplan {
namespace {

constexpr Bytes smallest_chunk = 32 * KiB;
constexpr Bytes largest_chunk = 2 * MiB;

std::vector<Point> untried_neighbours(const Experiment& experiment, const Point& centre,
                                      const std::vector<Point>& tried) {
  std::vector<Point> neighbours;
  for (const Routine routine : {Routine::memcpy, Routine::streaming, Routine::demoting}) {
    // Demoting only serves a device that reads next.
    if (!cpu_has(routine) || (routine == Routine::demoting && experiment.key.direction == Direction::d2h))
      continue;
    neighbours.emplace_back(centre).routine = routine;
  }
  for (const Bytes chunk : {centre.chunk_bytes / 2, centre.chunk_bytes * 2}) {
    const bool in_range = chunk >= smallest_chunk && chunk <= largest_chunk && chunk / 2 < centre.bytes;
    if (experiment.core && in_range) neighbours.emplace_back(centre).chunk_bytes = chunk;
  }
  std::erase_if(neighbours, [&](const Point& point) { return std::ranges::count(tried, point) > 0; });
  return neighbours;
}

std::vector<Seconds> trial(const Experiment& experiment, const std::vector<Point>& settings,
                           int samples_each) {
  std::vector<std::vector<Sample>> samples(settings.size());
  for (int round = 0; round < samples_each; ++round) {
    for (std::size_t i = 0; i < settings.size(); ++i)
      samples[i].push_back(experiment.open(settings[i])(false).sample);
  }
  std::vector<Seconds> times(settings.size());
  for (std::size_t i = 0; i < settings.size(); ++i) times[i] = summarise(samples[i]).seconds;
  return times;
}

}  // namespace

Point tune(const Experiment& experiment, Point start, int samples_each) {
  // A smaller gain is as likely to be noise.
  constexpr double worthwhile = 0.97;
  std::vector<Point> tried{start};
  for (;;) {
    std::vector<Point> settings = untried_neighbours(experiment, start, tried);
    if (settings.empty()) return start;
    tried.insert(tried.end(), settings.begin(), settings.end());
    settings.push_back(start);
    const auto times = trial(experiment, settings, samples_each);
    const auto fastest = std::min_element(times.begin(), times.end());
    if (*fastest >= times.back() * worthwhile) return start;
    // The fastest of several is often just lucky, so it must win once more.
    const Point& challenger = settings[fastest - times.begin()];
    if (const auto again = trial(experiment, {challenger, start}, samples_each); again[0] >= again[1])
      return start;
    start = challenger;
  }
}

}  // namespace copyplan
