#pragma once

#include <map>
#include <mutex>
#include <optional>

#include "planner/advisor.hpp"
#include "transfer/mover/options.hpp"
#include "transfer/mover/payload_checks.hpp"

namespace copyplan {

inline constexpr Strategy pageable_loop{Allocation::pageable, Transfer::loop};

// The planner's answer for one copy.
struct CopyPlan {
  Choice best;
  Choice without_ring;  // What to do if no engine is to be had.
  Choice plain;         // The vendor's call.
  Seconds time{};
  Seconds time_without_ring{};
  std::optional<std::pair<Choice, Seconds>> without_kernel;  // For rows and pieces, if the profile has one.
  Seconds plain_time{};                                      // Zero if it is unknown.
  Seconds warmup{};
  bool measured = false;  // The times come from a profile.
  bool extrapolated = false;
  bool fresh = false;  // The memory's pages are untouched.

  Seconds saving() const { return std::max(time_without_ring - time, Seconds{}); }
};

// The vendor's own call for a payload, which needs no profile.
CopyPlan plain_plan(const Payload& payload, Pinning pinning);

// The questions that a Mover asks of one profile, prepared or remembered so that asking costs next to
// nothing.
class PlanCache {
 public:
  // `served` may be null.
  PlanCache(std::shared_ptr<const ServedProfile> served, const Device& device, int threads,
            MoverOptions options = {});

  // For ordinary memory.
  CopyPlan for_block(Direction direction, const CopyBlock& block) const;
  // For separate blocks of ordinary memory: staged as one run, or the plain call for each.
  CopyPlan for_blocks(Direction direction, const CopyBlock& largest, Bytes size) const;
  // For an upload that is read at the call and sent later: staged, or the plain call.
  CopyPlan for_nowait(const Payload& payload, Bytes size) const;
  // As for_blocks, for many small ones, which one thread packs.
  CopyPlan for_small_blocks(std::size_t count, Bytes size) const;
  // Below this size the answer is the plain call, however the memory turns out to be.
  Bytes plain_below(Direction direction) const;
  // Of downloads: from the first size up to, and without, the second.
  std::pair<Bytes, Bytes> bounced_sizes() const;
  CopyPlan for_shape(Direction direction, const Payload& payload, Bytes size, Pinning pinning) const;

  // Never write-combined or registered. Null if the profile cannot tell.
  std::optional<Choice> for_allocation(Bytes size, Direction direction, std::uint64_t reuse,
                                       bool must_pin) const;

  std::optional<Bytes> pin_budget() const { return policy_.pin_budget; }
  int threads() const { return threads_; }
  bool may_stage() const { return !policy_.forbids(pageable_staged); }

 private:
  struct Advisors {
    std::optional<Advisor> any;
    std::optional<Advisor> unstaged;
    std::optional<Advisor> only_plain;
    bool lacks_curves = false;

    CopyPlan plan(Bytes size) const;
    Bytes first_gain() const;
  };
  using ShapeKey = std::array<Bytes, 8>;

  CopyPlan for_size(Direction direction, Bytes size, bool fresh) const;
  bool stages_on_trial(Direction direction) const;
  CopyPlan trial_plan(Direction direction, Bytes size) const;
  CopyPlan trial_plan_for_rows(Direction direction, const Payload& payload, Bytes size) const;
  PlanRequest request_for(Direction direction, Memory memory) const;
  Advisors prepare(Direction direction, Memory memory) const;
  CopyPlan plan_shape(Direction direction, const Payload& payload, Bytes size, Pinning pinning) const;

  std::shared_ptr<const ServedProfile> served_;
  int threads_;
  DeviceKind kind_;
  MoverOptions options_;
  Policy policy_ = options_.policy_for(served_.get());
  Api api_;
  Advisors upload_;
  Advisors download_;
  Advisors fresh_download_;
  mutable std::mutex mutex_;
  mutable std::map<ShapeKey, CopyPlan> shapes_;
};

}  // namespace copyplan
