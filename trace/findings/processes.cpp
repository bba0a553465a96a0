#include "trace/findings/processes.hpp"

#include <algorithm>
#include <set>

#include "trace/findings/portion.hpp"

namespace copyplan::trace {

Seconds active_time(const Trace& trace) {
  if (trace.timeline.empty()) return trace.wall;
  Seconds end{};
  for (const Span& span : trace.timeline) end = std::max(end, span.start + span.length);
  return end - trace.timeline.front().start;
}

// Ranks wait for each other, so among processes that live at the same time, the one that copies most counts.
double wall_clock_share(const Trace& trace) {
  struct Life {
    Seconds start = Seconds::max();
    Seconds end{};
    Seconds copying{};
  };
  std::vector<Life> lives(trace.processes.size());
  for (const Span& span : trace.timeline) {
    Life& life = lives[span.process];
    life.start = std::min(life.start, span.start);
    life.end = std::max(life.end, span.start + span.length);
    if (is_host_copy(trace.groups[span.group])) life.copying += span.busy;
  }
  std::erase_if(lives, [](const Life& life) { return life.copying <= Seconds{}; });
  std::ranges::sort(lives, {}, &Life::end);

  // The most that a chain of processes copies, each starting after the one before has ended.
  std::vector<Seconds> longest_chain{Seconds{}};
  Seconds all{};
  for (auto life = lives.begin(); life != lives.end(); ++life) {
    const auto before = std::ranges::upper_bound(lives.begin(), life, life->start, {}, &Life::end);
    longest_chain.push_back(
        std::max(longest_chain.back(), longest_chain[before - lives.begin()] + life->copying));
    all += life->copying;
  }
  return lives.empty() ? 1 : longest_chain.back() / all;
}

std::vector<std::size_t> processes_by_device(const Trace& trace, const std::vector<bool>& groups) {
  std::set<std::pair<std::uint32_t, std::uint32_t>> pairs;
  for (const Span& span : trace.timeline) {
    if (groups[span.group]) pairs.emplace(trace.groups[span.group].device, span.process);
  }
  std::vector<std::size_t> counts(trace.devices.size());
  for (const auto& [device, process] : pairs) ++counts[device];
  for (std::size_t& count : counts) count = std::max<std::size_t>(count, 1);
  return counts;
}

}  // namespace copyplan::trace
