// The interval that a plan states, against curves whose truth is known.
#include "made_up/checks.hpp"
#include "planner/cost/cost_terms.hpp"

namespace copyplan {
namespace {

// With these factors as the ends of each point's interval.
Curve with_spread(const Curve& curve, double low, double high, Bytes except_at = 0) {
  Curve changed = curve;
  for (Point point : curve.points()) {
    if (point.bytes == except_at) continue;
    point.timing.low = point.timing.seconds * low;
    point.timing.high = point.timing.seconds * high;
    changed.insert(point);
  }
  return changed;
}

Timing stated_for(Strategy strategy, const Curve& curve, Bytes size) {
  Profile profile = made_up::profile_of();
  made_up::set_series(profile, {.strategy = strategy}, curve);
  const Memory memory = strategy == pinned_copy ? Memory::pinned : Memory::pageable;
  return candidate_in(plan_for(made_up::serve(profile), {.bytes = size, .memory = memory}), strategy).timing;
}

}  // namespace

TEST_CASE("an interval covers a step between two points, and is narrow beside it") {
  const auto truth = [](Bytes size) { return made_up::Line{7e-6, size > 2 * MiB ? 25e9 : 50e9}(size); };
  const Curve curve = made_up::curve_of(truth);
  for (const Bytes size : {2'200'000, 3'000'000, 3'900'000}) {
    const Timing stated = stated_for(pinned_copy, curve, size);
    CHECK((stated.low <= truth(size) && truth(size) <= stated.high));
  }
  for (const Bytes size : {100'000, 30'000'000}) {
    const Timing stated = stated_for(pinned_copy, curve, size);
    CHECK(stated.high / stated.low < 1.07);
  }
}

TEST_CASE("a point that met a quiet moment takes the spread of its neighbours, both ways") {
  const Curve curve = with_spread(made_up::curve_of(made_up::Line{7e-6, 50e9}), 0.99, 1.25, 16 * MiB);
  CurveReader reader{.widens = true};
  const Timing read = reader.at(curve, 16 * MiB);
  CHECK(read.high / read.seconds == doctest::Approx(1.25));
  CHECK(read.seconds / read.low == doctest::Approx(1.25));
}

TEST_CASE("a link that scatters in the probe may drift farther afterwards") {
  const Curve curve = with_spread(made_up::curve_of(made_up::Line{7e-6, 50e9}), 0.99, 1.04);
  const Timing stated = stated_for(pinned_copy, curve, 256 * MiB);
  CHECK(stated.high / stated.seconds == doctest::Approx(1.1).epsilon(0.002));
}

TEST_CASE("the drift that a restless probe foretells has a limit") {
  const Curve curve = with_spread(made_up::curve_of(made_up::Line{7e-6, 50e9}), 0.99, 1.2);
  const Timing stated = stated_for(pinned_copy, curve, 256 * MiB);
  CHECK(stated.high / stated.seconds == doctest::Approx(1.3).epsilon(0.002));
}

TEST_CASE("staging that keeps the link busy still depends on the host's pace") {
  Profile profile = made_up::profile_of();
  made_up::set_series(profile, {.strategy = pageable_copy},
                      with_spread(*profile.find({.strategy = pageable_copy}), 0.95, 1.1));
  const CostedChoice best = plan_for(made_up::serve(profile), {.bytes = 400'000'000}).best;
  REQUIRE(best.choice.strategy == pageable_staged);
  CHECK(best.timing.high / best.timing.seconds > 1.1);
}

TEST_CASE("the host's changes of pace widen the CPU's work and not the link's, and move no advice") {
  Profile profile = made_up::profile_of();
  const Served quiet = made_up::serve(profile);
  for (const Direction direction : both_directions) {
    const SeriesKey key{.strategy = pageable_copy, .direction = direction};
    made_up::set_series(profile, key, with_spread(*profile.find(key), 0.95, 1.3));
  }
  const Served restless = made_up::serve(profile);
  const auto width = [](const Served& served, const PlanRequest& request) {
    const Timing stated = plan_for(served, request).best.timing;
    return stated.high / stated.seconds;
  };
  const PlanRequest packed{.bytes = 256'000, .pieces = 1000};
  CHECK(width(quiet, packed) < 1.05);
  CHECK(width(restless, packed) > 1.25);
  CHECK(width(restless, {.bytes = 200'000'000, .memory = Memory::pinned}) < 1.03);
  CHECK(plan_for(restless, packed).best.choice == plan_for(quiet, packed).best.choice);
}

}  // namespace copyplan
