#include "cli/html/charts.hpp"

#include <algorithm>
#include <set>

#include "planner/advisor.hpp"
#include "service/health/record.hpp"

namespace copyplan::report {
namespace {

std::set<Bytes> measured_sizes(const Profile& profile, Strategy strategy, Direction direction) {
  std::set<Bytes> sizes;
  for (const Series& series : profile.series) {
    if (!is_plain_transfer(series.key, strategy, direction)) continue;
    for (const Point& point : series.curve.points()) sizes.insert(point.bytes);
  }
  sizes.erase(0);
  return sizes;
}

std::optional<Sample> sample_at(const Profile& profile, const SeriesKey& key, Bytes size,
                                const std::vector<CostedChoice>& candidates) {
  if (traits(key.strategy).own_buffer) {
    const Curve* curve = profile.find(key);
    return curve ? std::optional{Sample{curve->at(size)}} : std::nullopt;
  }
  for (const CostedChoice& candidate : candidates) {
    if (candidate.choice.strategy == key.strategy) return Sample{candidate.timing, candidate.choice.threads};
  }
  return std::nullopt;
}

}  // namespace

SizeCurves size_curves(const std::shared_ptr<const ServedProfile>& served, Direction direction) {
  SizeCurves curves{.direction = direction, .ranges = winners(served, {.direction = direction})};
  std::vector<std::set<Bytes>> own_sizes;
  std::set<Bytes> all_sizes;
  for (const CatalogueEntry& entry : catalogue()) {
    std::set<Bytes> sizes = measured_sizes(served->profile, entry.strategy, direction);
    if (entry.role != Role::contiguous || sizes.size() < 2) continue;
    all_sizes.insert(sizes.begin(), sizes.end());
    own_sizes.push_back(std::move(sizes));
    curves.lines.push_back({entry.strategy});
  }
  if (curves.lines.empty()) return curves;

  // The planner is straight between points, which is a bend on logarithmic axes.
  for (Bytes size = 1; size < *all_sizes.rbegin(); size *= 2) {
    if (size > *all_sizes.begin()) all_sizes.insert(size);
  }
  curves.sizes.assign(all_sizes.begin(), all_sizes.end());

  for (const Bytes size : curves.sizes) {
    const auto candidates = cost_candidates(*served, {.bytes = size, .direction = direction});
    for (std::size_t i = 0; i < curves.lines.size(); ++i) {
      Line& line = curves.lines[i];
      auto sample =
          sample_at(served->profile, {.strategy = line.strategy, .direction = direction}, size, candidates);
      const bool spanned = *own_sizes[i].begin() <= size && size <= *own_sizes[i].rbegin();
      if (!spanned || (sample && sample->timing.seconds <= Seconds{})) sample.reset();
      if (sample) sample->measured = own_sizes[i].contains(size);
      line.samples.push_back(sample);
    }
  }
  std::erase_if(curves.lines, [](const Line& line) {
    return std::ranges::none_of(line.samples, [](const auto& each) { return each.has_value(); });
  });
  return curves;
}

std::string_view line_note(Strategy strategy) {
  if (traits(strategy).own_buffer) return "already allocated";
  if (strategy.allocation == Allocation::registered) return "with registering";
  return uses_staging(strategy) ? "best thread count" : "";
}

}  // namespace copyplan::report
