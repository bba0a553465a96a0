#pragma once

#include <map>
#include <mutex>
#include <optional>

#include "planner/advisor.hpp"
#include "transfer/mover/payload_checks.hpp"

namespace copyplan {

// The planner's answer for one copy.
struct CopyPlan {
  Choice best;
  Choice plain;  // What to do if no engine is to be had.
  Seconds time{};
  Seconds plain_time{};
  Seconds warmup{};
  Pinning pinning = Pinning::none;

  Seconds saving() const { return std::max(plain_time - time, Seconds{}); }
};

// The vendor's own call for a payload, which needs no profile.
CopyPlan plain_plan(const Payload& payload, Pinning pinning);

// The questions that a Mover asks of one profile, prepared or remembered so that asking costs next to
// nothing.
class PlanCache {
 public:
  PlanCache(std::shared_ptr<const ServedProfile> served, int threads);

  // For ordinary memory.
  CopyPlan for_block(Direction direction, const CopyBlock& block) const;
  // Below this size the answer is the plain call, however the memory turns out to be.
  Bytes plain_below(Direction direction) const;
  CopyPlan for_shape(Direction direction, const Payload& payload, Bytes size, Pinning pinning) const;

  // Never write-combined or registered. Null if the profile cannot tell.
  std::optional<Choice> for_allocation(Bytes size, Direction direction, std::uint64_t reuse,
                                       bool must_pin) const;

  const Policy& policy() const { return served_->policy; }
  int threads() const { return threads_; }

 private:
  struct Advisors {
    std::optional<Advisor> any;
    std::optional<Advisor> unstaged;
    std::optional<Advisor> only_plain;

    CopyPlan plan(Bytes size) const;
    Bytes first_gain() const;
  };
  using ShapeKey = std::array<Bytes, 8>;

  PlanRequest request_for(Direction direction, Memory memory) const;
  Advisors prepare(Direction direction, Memory memory) const;
  CopyPlan plan_shape(Direction direction, const Payload& payload, Bytes size, Pinning pinning) const;

  std::shared_ptr<const ServedProfile> served_;
  int threads_;
  Advisors upload_;
  Advisors download_;
  Advisors fresh_download_;
  mutable std::mutex mutex_;
  mutable std::map<ShapeKey, CopyPlan> shapes_;
};

}  // namespace copyplan
