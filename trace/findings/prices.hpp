#pragma once

#include <optional>

#include "planner/model/plan.hpp"
#include "trace/trace.hpp"

namespace copyplan::trace {

// One of a group's copies, of their mean size and shape, from pageable memory.
PlanRequest typical_copy(const Group& group);

PlanRequest with_memory(PlanRequest copy, Memory memory);
PlanRequest as_one_block(PlanRequest copy);

struct Staging {
  Seconds time{};
  Seconds warmup{};  // Once in a process.
};

// What one copy takes on a device. A price is absent where the profile lacks its curves.
class Prices {
 public:
  explicit Prices(const ServedProfile& served) : served_{served} {}

  const Profile& profile() const { return served_.profile; }

  // By the vendor's call.
  std::optional<Seconds> plain(const PlanRequest& copy) const;

  // From the best memory that a program can keep and reuse: pinned, unless that is no faster.
  std::optional<Seconds> at_best(const PlanRequest& copy) const;

  // The way that `copyplan run` would take, or nothing if that is the vendor's call.
  std::optional<Staging> rerouted(const PlanRequest& copy) const;

  // The part of a pinned copy that a kernel beside it hides.
  double hidden_share(Direction direction) const;

 private:
  const ServedProfile& served_;
};

}  // namespace copyplan::trace
