#include <cmath>
#include <random>

#include "made_up/checks.hpp"
#include "planner/cost/ranking.hpp"
#include "planner/model/request.hpp"
#include "planner/verify/verification.hpp"

namespace copyplan {
namespace {

// Registering wins once it is ahead by the least noise, 1.5%.
double true_crossover(const made_up::Traits& traits, double reuse) {
  const double fixed = traits.link.fixed_seconds +
                       (traits.registering.fixed_seconds + traits.unregistering.fixed_seconds) / reuse;
  const double per_byte =
      1 / traits.link.bytes_per_second +
      (1 / traits.registering.bytes_per_second + 1 / traits.unregistering.bytes_per_second) / reuse;
  return (1.015 * fixed - traits.pageable_upload.fixed_seconds) /
         (1 / traits.pageable_upload.bytes_per_second - 1.015 * per_byte);
}

std::vector<Range> unstaged_ranges(const Profile& profile, std::uint64_t reuse = 1) {
  const Advisor advisor{made_up::serve(profile), {.reuse = reuse, .exclude = {pageable_staged}}};
  return {advisor.ranges().begin(), advisor.ranges().end()};
}

void check_agreement_at(const Advisor& advisor, const PlanRequest& request, Bytes size) {
  CAPTURE(size);
  const TransferPlan plan = advisor.plan(size);
  const QuickAnswer quick = advisor.choose(size);
  REQUIRE(plan.best.choice == quick.choice);
  REQUIRE(plan.range.strategy == quick.choice.strategy);
  REQUIRE((plan.range.from_bytes <= size && size <= plan.range.to_bytes.value_or(max_bytes)));
  REQUIRE(quick.seconds.count() == about(plan.best.timing.seconds, 0.03));
  REQUIRE((plan.best.timing.low <= plan.best.timing.seconds &&
           plan.best.timing.seconds <= plan.best.timing.high));
  if (widths_at(request, size) == Widths::aligned) {
    REQUIRE(std::count(advisor.ranges().begin(), advisor.ranges().end(), plan.range) == 1);
  }
  // The most that a dropped island may gain, and the slack of the thread count.
  for (const CostedChoice& other : plan.alternatives) {
    REQUIRE(score_of(plan.best, request.goal) - score_of(other, request.goal) <=
            0.18 * goal_time(other.timing, request.goal));
  }
}

}  // namespace

TEST_CASE("a crossover is found to the byte, and moves down with reuse") {
  for (const std::uint64_t reuse : {1, 4, 100}) {
    const std::vector<Range> ranges = unstaged_ranges(made_up::profile_of(), reuse);
    const auto last = static_cast<Bytes>(true_crossover({}, static_cast<double>(reuse)));
    CHECK(
        (ranges == std::vector<Range>{{1, last, pageable_copy}, {last + 1, std::nullopt, registered_copy}}));
  }
}

TEST_CASE("a step in a curve is a crossover, and a real island stays") {
  Profile profile = made_up::profile_of();
  const auto time = [](Bytes size) {
    return made_up::Traits{}.pageable_upload(size) +
           Seconds{size > 64 * KiB && size <= 256 * KiB ? 200e-6 : 0};
  };
  Curve curve = made_up::curve_of(time);
  for (const Bytes size : {64 * KiB + 1, 256 * KiB + 1})
    curve.insert({size, {time(size), time(size), time(size), time(size)}});
  made_up::set_series(profile, {.strategy = pageable_copy}, curve);
  const std::vector<Range> ranges = unstaged_ranges(profile);
  REQUIRE(ranges.size() == 4);
  CHECK((ranges[1] == Range{64 * KiB + 1, 256 * KiB, registered_copy}));
}

TEST_CASE("noise moves a crossover a little, and never makes advice flicker") {
  for (std::uint64_t seed = 1; seed <= 20; ++seed) {
    CAPTURE(seed);
    const Profile profile = made_up::profile_of({.noise = 0.03, .seed = seed});
    const std::vector<Range> ranges = unstaged_ranges(profile);
    REQUIRE(ranges.size() == 2);
    CHECK(static_cast<double>(ranges[1].from_bytes) == doctest::Approx(true_crossover({}, 1)).epsilon(0.2));

    // Pinned, registered and write-combined memory have one true speed here.
    const Advisor reused{made_up::serve(profile), {.memory = Memory::any, .reuse = 1'000'000}};
    for (const Range& range : reused.ranges()) {
      CHECK(range.to_bytes.value_or(max_bytes) > range.from_bytes * 3 / 2);
    }
    CHECK(reused.ranges().size() <= 4);
  }
}

TEST_CASE("of two that tie, the simpler wins") {
  Profile profile = made_up::profile_of({.api = Api::opencl});
  const Strategy map{Allocation::pageable, Transfer::map};
  const auto plan_with = [&](double factor) {
    made_up::set_series(profile, {.strategy = map}, made_up::curve_of([&](Bytes size) {
                          return made_up::Traits{}.pageable_upload(size) * factor;
                        }));
    return plan_for(made_up::serve(profile), {.bytes = 1000});
  };
  CHECK(plan_with(0.99).best.choice.strategy == pageable_copy);
  CHECK(candidate_in(plan_with(0.99), map).ties_with_best);
  CHECK(plan_with(0.95).best.choice.strategy == map);
  CHECK_FALSE(candidate_in(plan_with(0.95), pageable_copy).ties_with_best);
}

TEST_CASE("one noisy point makes no range") {
  Profile profile = made_up::profile_of();
  const auto ranges_with = [&](double factor) {
    const made_up::Line link = made_up::Traits{}.link;
    Curve curve = made_up::curve_of(link);
    for (const Bytes size : {18 * MiB, 24 * MiB}) {
      const Seconds time = link(size) * (size == 18 * MiB ? factor : 1);
      curve.insert({size, {time, time, time, time}});
    }
    made_up::set_series(profile, {.strategy = pinned_copy}, curve);
    return Advisor{made_up::serve(profile), {.memory = Memory::any, .reuse = 1'000'000}}
        .choose(18 * MiB)
        .choice.strategy;
  };
  CHECK(ranges_with(1.1) == pinned_copy);
  CHECK(ranges_with(1.3) == registered_copy);
}

TEST_CASE("a gain within the scatter of small copies is no reason to stage") {
  Profile profile = made_up::profile_of();
  const auto best_with = [&](double spread) {
    Curve curve;
    const Seconds time{6.5e-6};
    curve.insert({1, {time, time * (1 - spread), time * (1 + spread), time}});
    curve.insert({GiB, {Seconds{1}, Seconds{1}, Seconds{1}, Seconds{1}}});
    made_up::set_series(profile, {.strategy = pageable_staged, .threads = 1}, curve);
    return plan_for(made_up::serve(profile), {.bytes = 1}).best.choice.strategy;
  };
  CHECK(best_with(0.1) == pageable_copy);
  CHECK(best_with(0.01) == pageable_staged);
}

TEST_CASE("extrapolated staging never outruns the link") {
  Profile profile = made_up::profile_of();
  made_up::set_series(profile, {.strategy = pageable_staged, .threads = 8},
                      made_up::curve_of(made_up::Line{8e-3, 60e9}));
  const TransferPlan plan = plan_for(made_up::serve(profile), {.bytes = 64 * GiB});
  CHECK(candidate_in(plan, pageable_staged).transfer.count() == about(made_up::Traits{}.link(64 * GiB)));
}

TEST_CASE("the break-even reuse is where the advice really changes") {
  const Served served = made_up_device();
  for (const Bytes size : {20'000, 300'000, 15'000'000, 900'000'000}) {
    const TransferPlan once = plan_for(served, {.bytes = size});
    const BreakEven even = once.break_even.value_or(BreakEven{});
    REQUIRE(even.reuse > 1);
    CHECK(even.candidate.choice.strategy == registered_copy);
    CHECK(plan_for(served, {.bytes = size, .reuse = even.reuse}).best.choice.strategy == registered_copy);
    CHECK(plan_for(served, {.bytes = size, .reuse = even.reuse - 1}).best.choice.strategy ==
          once.best.choice.strategy);
  }
  CHECK_FALSE(plan_for(served, {.bytes = 16}).break_even.has_value());
}

TEST_CASE("a rectangle turns contiguous where its rows fill the pitch") {
  const Advisor advisor{made_up_device(), {.memory = Memory::pinned, .rows = 1024, .pitch = 16 * KiB}};
  CHECK((advisor.ranges().back() == Range{16 * MiB, std::nullopt, pinned_copy}));
  CHECK(says(refusal_of([&] { advisor.plan(32 * MiB); }), "--pitch"));
}

TEST_CASE("plan, choose and ranges agree") {
  std::mt19937_64 random{3};
  for (const char* name : {"noisy", "opencl", "integrated"}) {
    const Served served = made_up_device(name);
    for (const PlanRequest& request : random_requests(*served, 5, 80)) {
      const Advisor advisor{served, request};
      Bytes next = 1;
      for (const Range& range : advisor.ranges()) {
        REQUIRE(range.from_bytes == next);
        REQUIRE(advisor.choose(range.from_bytes).seconds > Seconds{});
        if (!request.rows) REQUIRE(advisor.choose(range.from_bytes).choice.strategy == range.strategy);
        if (!request.rows)
          REQUIRE(advisor.choose(range.to_bytes.value_or(~Bytes{0})).choice.strategy == range.strategy);
        next = range.to_bytes.value_or(max_bytes) + 1;
      }
      REQUIRE(next == max_bytes + 1);
      for (int i = 0; i < 30; ++i) {
        const Bytes width =
            request.rows ? 1 + random() % std::min(*request.pitch, request.device_pitch.value_or(max_bytes))
                         : 1 + (random() >> (30 + random() % 34));
        check_agreement_at(advisor, request, width * request.rows.value_or(request.pieces.value_or(1)));
      }
    }
  }
}

}  // namespace copyplan
