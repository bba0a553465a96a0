#pragma once

#include <map>
#include <mutex>
#include <optional>

#include "planner/advisor.hpp"

// Makes every choice that a mover carries out.
namespace copyplan {

// What a mover's owner asks of it, whatever the profile.
struct MoverOptions {
  Policy limits;
  Policy until_profile;  // The admin's limits, for as long as no profile brings them.
  Goal goal = Goal::time;
  // It stands in for a program's calls: see as_guest. Nor does it leave advice on that program's memory.
  bool guest = false;
  bool forced = false;  // Stage whatever can be, gain or no gain.

  Policy policy_for(const ServedProfile* served) const {
    Policy policy = served ? served->policy : until_profile;
    const auto cap = [](auto& value, const auto& most) {
      if (most) value = std::min(*most, value.value_or(*most));
    };
    cap(policy.max_threads, limits.max_threads);
    cap(policy.pin_budget, limits.pin_budget);
    policy.forbidden.insert(policy.forbidden.end(), limits.forbidden.begin(), limits.forbidden.end());
    return policy;
  }
};

enum class Pinning {
  none,
  partly,  // A driver may refuse one copy that spans both kinds.
  all,
  all_mapped,  // And kernels reach it at the same address.
};
inline bool wholly_pinned(Pinning pinning) {
  return pinning == Pinning::all || pinning == Pinning::all_mapped;
}

// One block, unless it has rows or pieces.
struct CopyShape {
  Bytes bytes = 0;
  Bytes rows = 0;
  Bytes pitch = 0;
  Bytes device_pitch = 0;
  Bytes pieces = 0;

  bool has_device_gaps() const { return pieces > 0 || (rows > 0 && device_pitch != bytes / rows); }
  // Packing fills such gaps with a kernel, and staging with the copy engine.
  bool unpacks_by_kernel(Strategy strategy) const {
    return uses_staging(strategy) && strategy != pageable_staged && has_device_gaps();
  }
  bool uses_kernel(Strategy strategy) const {
    return traits(strategy).needs_kernel || unpacks_by_kernel(strategy);
  }
  // The gather kernel borrows the engine's table.
  bool needs_engine(Strategy strategy) const {
    return uses_staging(strategy) || (traits(strategy).needs_kernel && pieces > 0);
  }
};

// The answer for one copy, with what to do if the best is not to be had.
struct CopyPlan {
  Choice best;
  Choice without_ring;
  Choice plain;  // The vendor's call.
  Seconds time{};
  Seconds time_without_ring{};
  std::optional<std::pair<Choice, Seconds>> without_kernel;  // For rows and pieces, if the profile has one.
  Seconds plain_time{};                                      // Zero if it is unknown.
  Seconds warmup{};
  bool measured = false;  // The times come from a probe, and not from the cautious profile.
  bool fresh = false;     // The memory's pages are untouched.
  Choice in_burst = best;

  Seconds saving() const { return std::max(time_without_ring - time, Seconds{}); }
};

// The vendor's own call, which needs no profile.
CopyPlan plain_plan(const CopyShape& shape, Pinning pinning = Pinning::none);

// The questions that a mover asks of one profile, prepared or remembered so that asking costs next to
// nothing. Threads may share it.
class CopyPlanner {
 public:
  // With a null `served`, the cautious profile answers.
  CopyPlanner(std::shared_ptr<const ServedProfile> served, const Device& device, int threads,
              bool has_demoting_stores, MoverOptions options = {});

  // What it asks an Advisor.
  PlanRequest request_for(Direction direction, Memory memory) const;

  // These five are for pageable memory.
  CopyPlan for_block(Direction direction, Bytes size, bool fresh) const;
  // For separate blocks, which can only be staged as a whole or left to `plain`.
  CopyPlan staged_or(const Choice& plain, Direction direction, Bytes size, bool fresh) const;
  // For an upload that must not wait, `gap` after the caller's last. It is queued, or left to the plain call.
  CopyPlan for_nowait(const CopyShape& shape, Seconds gap) const;
  // For many small blocks, which one thread packs.
  CopyPlan for_small_blocks(std::size_t count, Bytes size) const;
  // Its `best` is the plain call if a file of this size may not be staged.
  CopyPlan for_file(Bytes size) const;

  CopyPlan for_shape(Direction direction, const CopyShape& shape, Pinning pinning) const;

  // Below this size, no block gains enough to repay a wait for the stream and questions about its memory.
  Bytes plain_below(Direction direction) const;
  // A strategy with a slot needs neither, so it may win there still: from the first size up to, and without,
  // the second.
  std::pair<Bytes, Bytes> sizes_for_slots(Direction direction) const;
  // The strategies whose slots some size would use.
  std::vector<Strategy> winners_with_slots() const;

  // Never write-combined or registered. Null if the profile cannot tell.
  std::optional<Choice> for_allocation(Bytes size, Direction direction, std::uint64_t reuse) const;
  // The quicker at this size. A profile prices a buffer that is pinned alone. The driver cuts small ones from
  // a slab, which costs as much as registering a few does, and then serves many. `small_before` counts those
  // that were allocated so far.
  Allocator allocator_for(Bytes size, int small_before) const;
  static constexpr Bytes largest_in_slab = MiB;

  std::optional<Bytes> pin_budget() const { return policy_.pin_budget; }
  int threads() const { return threads_; }

 private:
  struct Advisors {
    PlanRequest request;
    std::optional<Advisor> any;
    std::optional<Advisor> unstaged;
    std::optional<Advisor> only_plain;
    bool lacks_curves = false;

    CopyPlan plan(Bytes size) const;
    Bytes first_gain() const;
    std::vector<Range> ranges_with_slots() const;
  };
  using ShapeKey = std::array<Bytes, 8>;

  const Advisors& advisors_for(Direction direction, bool fresh = false) const {
    return direction == Direction::h2d ? upload_ : fresh ? fresh_download_ : download_;
  }
  bool stages_on_trial(Direction direction) const;
  CopyPlan trial_plan(Direction direction, Bytes size) const;
  Advisors prepare(Direction direction, Memory memory, Sync sync = Sync::each) const;
  CopyPlan plan_shape(Direction direction, const CopyShape& shape, Pinning pinning) const;

  std::shared_ptr<const ServedProfile> served_;
  int threads_;
  bool has_demoting_stores_;
  DeviceKind kind_;
  MoverOptions options_;
  Policy policy_ = options_.policy_for(served_.get());
  Api api_;
  Advisors upload_;
  Advisors download_;
  Advisors fresh_download_;
  Advisors burst_;
  mutable std::mutex mutex_;
  mutable std::map<ShapeKey, CopyPlan> shapes_;
};

// For one stretch of a file. Cached pages come at the speed of memory, so each thread takes several small
// chunks. A file system lets only one thread at a time write into the page cache.
Choice staging_for_file(Bytes size, int threads, bool is_cached, bool writes_buffered);

}  // namespace copyplan
