#include <set>

#include "made_up/checks.hpp"
#include "planner/verify/verification.hpp"

namespace copyplan {
namespace {

Trial trial_of(Strategy strategy, double predicted, double measured) {
  const auto timing = [](double seconds) {
    return Timing{Seconds{seconds}, Seconds{seconds * 0.95}, Seconds{seconds * 1.05}, Seconds{seconds}};
  };
  return {{strategy}, timing(predicted), timing(measured)};
}

// Runs the believed profile's advice on a device that behaves as `actual` says.
Verification verify_against(const Served& believed, const Served& actual) {
  Verification verification;
  for (const PlanRequest& request : random_requests(*believed, 7, 60)) {
    const TransferPlan plan = plan_for(believed, request);
    const TransferPlan real = plan_for(actual, request);
    const auto trial = [&](const CostedChoice& candidate) {
      return Trial{candidate.choice, predicted_for(believed->profile, candidate, request),
                   predicted_for(actual->profile, candidate_in(real, candidate.choice.strategy), request)};
    };
    VerifiedCase verified{request, {trial(plan.best)}};
    for (const CostedChoice& other : plan.alternatives) verified.trials.push_back(trial(other));
    verification.cases.push_back(verified);
  }
  return verification;
}

}  // namespace

TEST_CASE("regret, error and the fixed rules") {
  const Verification verification{
      .cases = {{{.bytes = 1000}, {trial_of(pageable_copy, 1, 1), trial_of(registered_copy, 9, 10)}},
                {{.bytes = 20'000'000},
                 {trial_of(pageable_staged, 1.8, 1.5), trial_of(registered_copy, 2, 1),
                  trial_of(pageable_copy, 4, 4)}},
                {{.bytes = 1000, .memory = Memory::fresh},
                 {trial_of(pageable_copy, 2, 2), trial_of(pageable_staged, 3, 1.6)}}}};
  const VerificationSummary summary = summarise(verification);
  CHECK(summary.contiguous.cases == 2);
  CHECK(summary.contiguous.regret.mean == doctest::Approx(0.25));
  CHECK(summary.contiguous.error.median == doctest::Approx(0.1));
  CHECK(summary.contiguous.interval_held == 0.5);
  CHECK(summary.all.regret.p95 == doctest::Approx(0.5));
  CHECK((summary.worst == std::vector<std::size_t>{1, 2}));
  REQUIRE(summary.contiguous.rules.size() == 3);
  CHECK(summary.contiguous.rules[0].regret.mean == doctest::Approx(1.5));
  CHECK(summary.contiguous.rules[1].regret.mean == doctest::Approx(4.5));
  CHECK(summary.contiguous.rules[2].regret.mean == doctest::Approx(0));
}

TEST_CASE("a profile holds through noise, and fails once the device has changed") {
  const Served believed = made_up::serve(made_up::profile_of({.noise = 0.03, .seed = 1}));
  const VerificationSummary same =
      summarise(verify_against(believed, made_up::serve(made_up::profile_of({.noise = 0.03, .seed = 2}))));
  CHECK(same.profile_holds);
  CHECK(same.all.regret.mean < 0.02);

  const VerificationSummary slowed =
      summarise(verify_against(believed, made_up::serve(made_up::profile_of({.link = {7e-6, 6e9}}))));
  CHECK_FALSE(slowed.profile_holds);
  CHECK(says(slowed.verdict, "no longer describes the device"));
  const Served one_curve_wrong = made_up::serve(made_up::profile_of({.registering = {600e-6, 2e9}}));
  CHECK(says(summarise(verify_against(one_curve_wrong, believed)).verdict, "registered/copy is"));
  CHECK_FALSE(summarise(Verification{}).profile_holds);
}

TEST_CASE("a profile fails if it prices a program's only pinned buffer as one among many") {
  const auto believed = made_up::serve(made_up::profile_of({}));
  Verification verification = verify_against(believed, believed);
  const auto taking = [](double seconds) {
    return Timing{Seconds{seconds}, Seconds{seconds}, Seconds{seconds}};
  };
  verification.allocations = {{{.bytes = 200'000}, {{{pinned_copy}, taking(500e-6), taking(652e-6)}}}};
  CHECK(summarise(verification).profile_holds);
  verification.allocations[0].trials[0].predicted = taking(14.5e-6);
  CHECK_FALSE(summarise(verification).profile_holds);
  CHECK(says(summarise(verification).verdict, "took 652 µs, and not 14.5 µs"));
}

TEST_CASE("two profiles agree as far as the device stayed the same") {
  const Served first = made_up::serve(made_up::profile_of({.noise = 0.02, .seed = 1}));
  CHECK(compare_advice(*first, *first, 1, 40).same == 40);
  CHECK(compare_advice(*first, {made_up::profile_of({.noise = 0.02, .seed = 2})}, 1, 200).share() >= 0.98);
  const Agreement changed = compare_advice(*first, {made_up::profile_of({.link = {7e-6, 6e9}})}, 1, 100);
  CHECK(changed.share() < 0.9);
  CHECK(changed.same + changed.close + changed.disagreements.size() == 100);
}

TEST_CASE("random requests are repeatable, bounded, of every kind, and never probe points") {
  const Served served = made_up_device();
  const std::vector<PlanRequest> requests = random_requests(*served, 1, 400);
  const std::vector<PlanRequest> fewer = random_requests(*served, 1, 10);
  CHECK(std::equal(fewer.begin(), fewer.end(), requests.begin()));
  CHECK((random_requests(*served, 2, 10) != fewer));
  std::set<Bytes> probed;
  for (const Series& series : served->profile.series) {
    for (const Point& point : series.curve.points()) probed.insert(point.bytes);
  }
  for (std::size_t i = 0; i < requests.size(); ++i) {
    const PlanRequest& request = requests[i];
    REQUIRE_FALSE(probed.contains(request.bytes));
    REQUIRE(request.bytes <= (i % 2 == 0 ? 512 * MiB : 64 * MiB));
    REQUIRE((i % 2 == 1 || is_plain_copy(request)));
    REQUIRE((request.reuse <= 100 && request.pieces <= 65'536 && request.rows <= 131'072));
  }
  const auto some = [&](const auto& test) {
    return std::count_if(requests.begin(), requests.end(), test) >= 3;
  };
  CHECK(some([](const PlanRequest& request) { return request.device_pitch.has_value(); }));
  CHECK(some([](const PlanRequest& request) { return request.pieces.has_value(); }));
  CHECK(some([](const PlanRequest& request) { return request.gpu_passes.has_value(); }));
  CHECK(some([](const PlanRequest& request) { return request.cpu_passes.has_value(); }));
  CHECK(some([](const PlanRequest& request) { return request.memory == Memory::fresh; }));
  CHECK(some([](const PlanRequest& request) { return request.memory == Memory::file; }));
  for (const PlanRequest& request : random_requests(*served, 1, 50, MiB)) REQUIRE(request.bytes <= MiB);
  CHECK(says(refusal_of([] { random_requests({}, 1, 1); }, Failure::not_ready), "re-probe"));
}

}  // namespace copyplan
