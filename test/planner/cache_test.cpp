// Warm data, and what a download leaves in the CPU's cache.
#include <doctest/doctest.h>

#include <algorithm>

#include "formats/profile_json.hpp"
#include "made_up/checks.hpp"
#include "planner/verify/verification.hpp"

namespace copyplan {
namespace {

constexpr made_up::Traits with_cache{.bounce = made_up::Line{5.5e-6, 10e9}, .cache_bytes = 16 * MiB};

Served cached_device() { return made_up::serve(made_up::profile_of(with_cache)); }

Seconds time_of(const Served& served, const PlanRequest& request, Strategy strategy) {
  return candidate_in(plan_for(served, request), strategy).timing.seconds;
}

}  // namespace

TEST_CASE("warm data keeps the plain call the best up to a larger size") {
  const Served served = cached_device();
  const TransferPlan cold = plan_for(served, {.bytes = 1000});
  const TransferPlan warm = plan_for(served, {.bytes = 1000, .memory = Memory::warm});
  CHECK(warm.best.choice.strategy == pageable_copy);
  CHECK(*warm.range.to_bytes > 2 * *cold.range.to_bytes);
  CHECK(warm.notes.empty());
  CHECK(time_of(served, {.bytes = MiB, .memory = Memory::warm}, pageable_copy).count() ==
        about(with_cache.pageable_upload(MiB / 2)));
}

TEST_CASE("beyond the cache the cold curves hold, and are not extrapolated") {
  const Served served = cached_device();
  const TransferPlan cold = plan_for(served, {.bytes = 100 * MiB});
  const TransferPlan warm = plan_for(served, {.bytes = 100 * MiB, .memory = Memory::warm});
  CHECK(warm.best.choice == cold.best.choice);
  CHECK(warm.best.timing == cold.best.timing);
  CHECK(warm.basis == Basis::measured);
}

TEST_CASE("a thread count that was not measured warm gains what the nearest one does") {
  Profile profile = made_up::profile_of(with_cache);
  const Curve& four = *profile.find({.strategy = pageable_staged, .threads = 4});
  made_up::set_series(profile, {.strategy = pageable_staged, .memory = Memory::warm, .threads = 4},
                      made_up::curve_of([&](Bytes size) { return four.at(size).seconds * 0.5; }, 16 * MiB));
  const Served served = made_up::serve(profile);
  const auto staged = [&](Memory memory) {
    return candidate_in(plan_for(served, {.bytes = 4 * MiB, .memory = memory, .threads = 2}),
                        pageable_staged);
  };
  CHECK(staged(Memory::warm).choice.threads == 2);
  CHECK(staged(Memory::warm).transfer.count() == about(staged(Memory::pageable).transfer * 0.5));
}

TEST_CASE("the quick answer for warm data agrees with the plan") {
  const Advisor advisor{cached_device(),
                        {.direction = Direction::d2h, .memory = Memory::warm, .cpu_passes = 2}};
  for (Bytes size = 1; size < GiB; size = size * 3 + 1) {
    const TransferPlan plan = advisor.plan(size);
    CHECK(advisor.choose(size).choice == plan.best.choice);
    CHECK(advisor.choose(size).seconds.count() == about(plan.best.timing.seconds, 0.01));
  }
}

TEST_CASE("where nothing was measured warm, the cold curves answer with a note") {
  const Served old = made_up_device();
  const TransferPlan warm = plan_for(old, {.bytes = MiB, .memory = Memory::warm});
  CHECK(warm.best.timing == plan_for(old, {.bytes = MiB}).best.timing);
  CHECK(warm.basis == Basis::measured);
  CHECK(any_says(warm.notes, "no curves for warm data"));

  const TransferPlan pieces = plan_for(cached_device(), {.bytes = MiB, .memory = Memory::warm, .pieces = 64});
  CHECK(any_says(pieces.notes, "measured only on cold data"));
}

TEST_CASE("the CPU reads from the cache what a download left there") {
  const auto read_time = [](const Served& served, Bytes size, double passes, Strategy strategy) {
    const PlanRequest request{.bytes = size, .direction = Direction::d2h, .cpu_passes = passes};
    return candidate_in(plan_for(served, request), strategy).cpu_read;
  };
  const Served served = cached_device();
  const Served old = made_up_device();
  const Seconds cold = read_time(old, MiB, 1, pageable_copy);
  const Seconds cached = read_time(served, MiB, 1, pageable_copy);
  CHECK(cached.count() == about(cold / 4, 0.01));
  CHECK(read_time(served, MiB, 1, registered_copy).count() == about(cold, 0.01));
  CHECK(read_time(served, MiB, 0.5, pageable_copy).count() == about(cached / 2));
  CHECK(read_time(served, MiB, 3, pageable_copy).count() == about(cached * 3, 0.01));
  CHECK(read_time(served, MiB, 3, registered_copy).count() == about(cold + cached * 2, 0.01));
  CHECK(read_time(served, 32 * MiB, 1, pageable_copy) == read_time(old, 32 * MiB, 1, pageable_copy));
}

TEST_CASE("noise does not make a read after a download dearer than a cold one") {
  Profile profile = made_up::profile_of(with_cache);
  made_up::set_series(profile,
                      {.term = Term::copy_and_read, .strategy = pageable_copy, .direction = Direction::d2h},
                      made_up::curve_of(made_up::Line{30e-6, 10e9}, 16 * MiB));
  const PlanRequest request{.bytes = 1000, .direction = Direction::d2h, .cpu_passes = 1};
  CHECK(time_of(made_up::serve(profile), request, pageable_copy) ==
        time_of(made_up_device(), request, pageable_copy));
}

TEST_CASE("staging is tuned for the read that follows") {
  Profile profile = made_up::profile_of(with_cache);
  for (Series& series : profile.series) {
    if (series.key.term != Term::copy_and_read) continue;
    for (Point point : std::vector(series.curve.points().begin(), series.curve.points().end())) {
      point.routine = Routine::memcpy;
      series.curve.insert(point);
    }
  }
  PlanRequest request{.bytes = MiB, .direction = Direction::d2h, .threads = 4};
  const Served served = made_up::serve(profile);
  CHECK(candidate_in(plan_for(served, request), pageable_staged).choice.routine == Routine::streaming);
  request.cpu_passes = 1;
  CHECK(candidate_in(plan_for(served, request), pageable_staged).choice.routine == Routine::memcpy);
}

TEST_CASE("verify draws warm requests only of a profile that has such curves") {
  const auto warm_draws = [](const Served& served) {
    return std::ranges::count(random_requests(*served, 1, 120, 256 * MiB), Memory::warm,
                              &PlanRequest::memory);
  };
  CHECK(warm_draws(cached_device()) > 0);
  CHECK(warm_draws(made_up_device()) == 0);
}

TEST_CASE("the series of the cache survive JSON") {
  const Profile profile = made_up::profile_of(with_cache);
  const Profile read = read_export(write_export({&profile, 1})).at(0);
  CHECK(std::ranges::equal(read.series, profile.series, {}, &Series::key, &Series::key));
}

}  // namespace copyplan
