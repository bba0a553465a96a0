#pragma once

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
  const Advisor* find(std::uint64_t generation, const PlanRequest& request);
  void insert(std::uint64_t generation, const PlanRequest& request, Advisor advisor);

  // Lets go of the profiles that are no longer served.
  void keep_only(std::span<const Snapshot> snapshots);

 private:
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
