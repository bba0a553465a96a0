#include "service/daemon/protocol/advisor_cache.hpp"

#include <algorithm>

namespace copyplan {
namespace {

constexpr int cache_capacity = 80;

// The tables for rows or pieces take several times the memory.
int cache_weight(const PlanRequest& request) { return request.rows || request.pieces ? 4 : 1; }

}  // namespace

const Advisor* AdvisorCache::find(std::uint64_t generation, const PlanRequest& request) {
  for (CachedAdvisor& cached : cached_) {
    cached.request.bytes = request.bytes;
    if (cached.generation != generation || cached.request != request) continue;
    cached.last_use = ++uses_;
    return &cached.advisor;
  }
  return nullptr;
}

void AdvisorCache::insert(std::uint64_t generation, const PlanRequest& request, Advisor advisor) {
  if (find(generation, request) != nullptr) return;
  int weight = cache_weight(request);
  for (const CachedAdvisor& cached : cached_) weight += cache_weight(cached.request);
  while (weight > cache_capacity) {
    const auto oldest = std::ranges::min_element(cached_, {}, &CachedAdvisor::last_use);
    weight -= cache_weight(oldest->request);
    cached_.erase(oldest);
  }
  cached_.push_back({generation, request, std::move(advisor), ++uses_});
}

void AdvisorCache::keep_only(std::span<const Snapshot> snapshots) {
  std::erase_if(cached_, [&](const CachedAdvisor& cached) {
    return std::ranges::count(snapshots, cached.generation, &Snapshot::generation) == 0;
  });
}

}  // namespace copyplan
