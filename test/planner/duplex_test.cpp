#include <doctest/doctest.h>

#include "made_up/checks.hpp"
#include "planner/verify/verification.hpp"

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

TEST_CASE("duplex sets up two buffers, and plain copies of pageable memory take turns") {
  const made_up::Traits traits{.duplex = duplex};
  const TransferPlan plan = plan_on(traits, Memory::pageable);
  CHECK(candidate_in(plan, pageable_copy).timing.seconds.count() ==
        about(traits.pageable_upload(size) + traits.pageable_download(size)));
  CHECK(candidate_in(plan, registered_copy).timing.seconds.count() ==
        about(duplex(size) + 2 * (traits.registering(size) + traits.unregistering(size))));
  CHECK(candidate_in(plan, registered_copy).pinned_bytes == 2 * size);
}

TEST_CASE("two pinned buffers that overflow the driver's block pay for a new one") {
  Profile profile = made_up::profile_of({.duplex = duplex});
  constexpr Seconds new_block{1e-3};
  made_up::set_series(
      profile, {.term = Term::allocate, .strategy = pinned_copy},
      made_up::curve_of([&](Bytes bytes) { return bytes < 2 * MiB ? Seconds{2e-6} : new_block; }));
  const auto setup = [served = made_up::serve(profile)](Direction direction) {
    const PlanRequest request{.bytes = MiB, .direction = direction, .memory = Memory::any, .reuse = 16};
    return candidate_in(plan_for(served, request), pinned_copy).setup;
  };
  CHECK(setup(Direction::duplex) > 2.5 * setup(Direction::h2d));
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
