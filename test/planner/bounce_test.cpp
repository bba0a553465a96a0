#include <doctest/doctest.h>

#include <algorithm>

#include "made_up/checks.hpp"
#include "made_up/devices.hpp"
#include "planner/advisor.hpp"
#include "planner/explain/calls.hpp"

namespace copyplan {
namespace {

// It saves 1.5 µs a call and loses 1 µs in 35,000 bytes, so it wins up to 52,500.
constexpr made_up::Line bounce{5.5e-6, 10e9};

TransferPlan plan_on(const made_up::Traits& traits, const PlanRequest& request) {
  return plan_for(made_up::serve(made_up::profile_of(traits)), request);
}

bool costs_bounce(const TransferPlan& plan) {
  return plan.best.choice.strategy == pageable_bounce ||
         std::ranges::any_of(plan.alternatives,
                             [](const CostedChoice& one) { return one.choice.strategy == pageable_bounce; });
}

std::string why_not_bounce(const TransferPlan& plan) { return reason_against(plan, pageable_bounce); }

}  // namespace

TEST_CASE("a small download bounces through a pinned slot") {
  const TransferPlan plan = plan_on({.bounce = bounce}, {.bytes = 4000, .direction = Direction::d2h});
  CHECK(plan.best.choice == Choice{pageable_bounce});
  CHECK(plan.best.timing.seconds.count() == about(bounce(4000)));
  CHECK(plan.best.pinned_bytes == 64 * KiB);
  CHECK(plan.best.warmup > Seconds{});
  CHECK(plan.range.to_bytes > 40'000);
  CHECK(plan.range.to_bytes <= 52'500);

  const Calls calls = calls_for(Api::cuda, plan.best.choice, plan.request);
  CHECK(any_says(calls.once, "copyplan_mover_create_cuda("));
  CHECK(calls.each ==
        std::vector<std::string>{"copyplan_download(mover, host, device, 0, bytes, stream, NULL);"});
}

TEST_CASE("bouncing is no candidate for an upload, and a round trip goes up plainly") {
  const made_up::Traits traits{.bounce = bounce};
  const TransferPlan up = plan_on(traits, {.bytes = 4000});
  CHECK_FALSE(costs_bounce(up));
  CHECK(why_not_bounce(up).empty());

  const TransferPlan both = plan_on(traits, {.bytes = 4000, .direction = Direction::roundtrip});
  CHECK(both.best.choice.strategy == pageable_bounce);
  CHECK(both.best.timing.seconds.count() == about(traits.pageable_upload(4000) + bounce(4000)));
}

TEST_CASE("bouncing is not advised beyond a few slots, however good its curve looks") {
  const made_up::Traits traits{.bounce = made_up::Line{1e-6, 1e12}};
  CHECK(plan_on(traits, {.bytes = 1, .direction = Direction::d2h}).range.to_bytes == 256 * KiB);
  const TransferPlan large = plan_on(traits, {.bytes = 256 * KiB + 1, .direction = Direction::d2h});
  CHECK_FALSE(costs_bounce(large));
  CHECK(why_not_bounce(large) == "it is for copies of up to 256 KiB");
}

TEST_CASE("the slot counts against the pin budget") {
  PlanRequest request{.bytes = 4000, .direction = Direction::d2h, .pin_budget = 64 * KiB};
  CHECK(costs_bounce(plan_on({.bounce = bounce}, request)));
  request.pin_budget = 63 * KiB;
  CHECK(says(why_not_bounce(plan_on({.bounce = bounce}, request)), "over the budget"));
}

TEST_CASE("a profile from before bouncing says nothing of it") {
  for (const Memory memory : {Memory::pageable, Memory::pinned, Memory::any}) {
    const TransferPlan plan = plan_on({}, {.bytes = 4000, .direction = Direction::d2h, .memory = memory});
    CHECK_FALSE(costs_bounce(plan));
    CHECK(why_not_bounce(plan).empty());
    CHECK(plan.notes.empty());
    CHECK(plan.basis == Basis::measured);
  }
}

}  // namespace copyplan
