#pragma once

#include <algorithm>
#include <cstdint>
#include <span>
#include <vector>

#include "ipc/service.hpp"
#include "planner/advisor.hpp"

namespace copyplan {

// The advisors of the most recently asked questions. A question's size plays no part.
class AdvisorCache {
 public:
  // Null if there is none. Valid until the next change.
  const Advisor* find(std::uint64_t generation, const PlanRequest& request) {
    for (CachedAdvisor& cached : cached_) {
      cached.request.bytes = request.bytes;
      if (cached.generation != generation || cached.request != request) continue;
      cached.last_use = ++uses_;
      return &cached.advisor;
    }
    return nullptr;
  }

  void insert(std::uint64_t generation, const PlanRequest& request, Advisor advisor) {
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

  // Lets go of the profiles that are no longer served.
  void keep_only(std::span<const Snapshot> snapshots) {
    std::erase_if(cached_, [&](const CachedAdvisor& cached) {
      return std::ranges::count(snapshots, cached.generation, &Snapshot::generation) == 0;
    });
  }

 private:
  static constexpr int cache_capacity = 80;

  // The tables for rows or pieces take several times the memory.
  static int cache_weight(const PlanRequest& request) { return request.rows || request.pieces ? 4 : 1; }

  struct CachedAdvisor {
    std::uint64_t generation;
    PlanRequest request;
    Advisor advisor;
    std::uint64_t last_use;
  };
  std::vector<CachedAdvisor> cached_;
  std::uint64_t uses_ = 0;
};

}  // namespace copyplan
