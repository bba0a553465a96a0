#include "service/daemon/protocol/advisor_cache.hpp"

#include <algorithm>

namespace copyplan {
namespace {

constexpr int cache_capacity = 80;

// The tables for rows or pieces take several times the memory.
int cache_weight(const PlanRequest& request) { return request.rows || request.pieces ? 4 : 1; }

}  // namespace

const Advisor* AdvisorCache::find(std::uint64_t generation, const PlanRequest& request) {
  for (Entry& entry : entries_) {
    entry.request.bytes = request.bytes;
    if (entry.generation != generation || entry.request != request) continue;
    entry.last_use = ++uses_;
    return &entry.advisor;
  }
  return nullptr;
}

void AdvisorCache::insert(std::uint64_t generation, const PlanRequest& request, Advisor advisor) {
  if (find(generation, request) != nullptr) return;
  int weight = cache_weight(request);
  for (const Entry& entry : entries_) weight += cache_weight(entry.request);
  while (weight > cache_capacity) {
    const auto oldest = std::ranges::min_element(entries_, {}, &Entry::last_use);
    weight -= cache_weight(oldest->request);
    entries_.erase(oldest);
  }
  entries_.push_back({generation, request, std::move(advisor), ++uses_});
}

void AdvisorCache::keep_only(std::span<const Snapshot> snapshots) {
  std::erase_if(entries_, [&](const Entry& entry) {
    return std::ranges::count(snapshots, entry.generation, &Snapshot::generation) == 0;
  });
}

}  // namespace copyplan
