#include <doctest/doctest.h>

#include "made_up/checks.hpp"
#include "planner/verify/random_requests.hpp"

namespace copyplan {
namespace {

constexpr made_up::Line duplex{12e-6, 40e9};
constexpr Bytes size = 64 * MiB;

TransferPlan plan_on(const made_up::Traits& traits, Memory memory, Direction direction = Direction::duplex) {
  return plan_for(made_up::serve(made_up::profile_of(traits)),
                  {.bytes = size, .direction = direction, .memory = memory});
}

}  // namespace

TEST_CASE("duplex from pinned memory takes what both ways at once were measured to") {
  const TransferPlan plan = plan_on({.duplex = duplex}, Memory::pinned);
  CHECK(plan.best.choice.strategy == pinned_copy);
  CHECK(plan.best.timing.seconds.count() == about(duplex(size)));
  CHECK(plan.basis == Basis::measured);
}

TEST_CASE("duplex sets up two buffers, and plain copies of ordinary memory take turns") {
  const made_up::Traits traits{.duplex = duplex};
  const TransferPlan plan = plan_on(traits, Memory::pageable);
  CHECK(candidate_in(plan, pageable_copy).timing.seconds.count() ==
        about(traits.pageable_upload(size) + traits.pageable_download(size)));
  CHECK(candidate_in(plan, registered_copy).timing.seconds.count() ==
        about(duplex(size) + 2 * (traits.registering(size) + traits.unregistering(size))));
  CHECK(candidate_in(plan, registered_copy).pinned_bytes == 2 * size);
}

TEST_CASE("a profile without duplex curves gives an estimate, and says so") {
  const TransferPlan plan = plan_on({}, Memory::pinned);
  CHECK(plan.basis == Basis::extrapolated);
  CHECK(any_says(plan.notes, "no duplex curves"));
  CHECK(plan.best.timing.seconds > plan_on({}, Memory::pinned, Direction::h2d).best.timing.seconds);
  CHECK(plan.best.timing.seconds < plan_on({}, Memory::pinned, Direction::roundtrip).best.timing.seconds);
}

TEST_CASE("verify draws duplex requests where they were measured") {
  const auto drawn = [](const made_up::Traits& traits) {
    return std::ranges::count(random_requests(*made_up::serve(made_up::profile_of(traits)), 1, 100),
                              Direction::duplex, &PlanRequest::direction);
  };
  CHECK(drawn({.duplex = duplex}) > 0);
  CHECK(drawn({}) == 0);
}

}  // namespace copyplan
