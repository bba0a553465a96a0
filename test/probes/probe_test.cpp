#include "probes/sweep/probe_plan.hpp"

#include <doctest/doctest.h>

#include <algorithm>
#include <thread>

#include "probes/jobs.hpp"
#include "probes/timing/samples.hpp"
#include "test/transfer/backends.hpp"

namespace copyplan::test {

TEST_CASE("strategies that fail or move nothing are recorded, and the rest go on" *
          doctest::test_suite("device")) {
  const auto backend = std::make_shared<FaultyBackend>(backends_under_test().front());
  backend->refuses_registration = true;
  backend->rectangles_move_nothing = true;
  const Strategy forbidden{Allocation::pageable, Transfer::loop};
  const ProbeSettings settings{Effort::quick, Seconds{2}, 48 * MiB, 64 * MiB, {1, std::nullopt, {forbidden}}};
  double reported = 0;
  const Profile profile = probe_backend(
      backend, backend->device(), settings,
      [&](const Progress& progress) {
        CHECK(progress.fraction >= reported);
        reported = progress.fraction;
      },
      now());

  const Unavailable* registering = profile.why_unavailable(registered_copy);
  REQUIRE(registering);
  CHECK(registering->failed);
  CHECK(registering->reason == "the host refuses to register");
  const Unavailable* rectangles = profile.why_unavailable({Allocation::pageable, Transfer::rect});
  REQUIRE(rectangles);
  CHECK(rectangles->reason.starts_with("host and device differ"));

  CHECK(profile.find({.strategy = pinned_copy, .direction = Direction::d2h}));
  CHECK(profile.find({.strategy = pinned_copy, .direction = Direction::duplex}));
  CHECK(profile.find({.strategy = pageable_staged, .threads = 1}));
  CHECK(profile.find({.strategy = pageable_copy, .memory = Memory::warm}));
  const Curve* then_read = profile.find(
      {.term = Term::copy_and_read, .strategy = pageable_staged, .direction = Direction::d2h, .threads = 1});
  REQUIRE(then_read);
  CHECK(then_read->points().back().chunk_bytes > 0);
  const Curve* bounce =
      profile.find({.strategy = pair_named("pageable/bounce"), .direction = Direction::d2h});
  REQUIRE(bounce);
  CHECK(bounce->points().back().bytes <= traits(pair_named("pageable/bounce")).largest_bytes);
  CHECK_FALSE(profile.find({.strategy = pair_named("pageable/bounce"), .direction = Direction::h2d}));
  CHECK(std::none_of(profile.series.begin(), profile.series.end(), [&](const Series& one) {
    const bool over_cap = one.key.term != Term::warmup && one.curve.points().back().bytes > 8 * MiB;
    return one.key.strategy == forbidden || one.key.strategy.transfer == Transfer::rect ||
           one.key.threads > 1 || over_cap;
  }));
}

TEST_CASE("warm data is measured in registered memory too" * doctest::test_suite("device")) {
  const auto backend = backends_under_test().front();
  const Profile profile = probe_backend(
      backend, backend->device(), {Effort::quick, Seconds{3}, 12 * MiB, 8 * MiB, {1}}, [](const Progress&) {},
      now());
  REQUIRE_FALSE(profile.why_unavailable(registered_copy));
  CHECK(profile.find({.strategy = registered_copy, .memory = Memory::warm}));
}

TEST_CASE("a probe whose time is gone before it reaches a telling size is disturbed" *
          doctest::test_suite("device")) {
  const auto backend = std::make_shared<FaultyBackend>(backends_under_test().front());
  backend->before_plain_copy = [] { std::this_thread::sleep_for(std::chrono::microseconds{200}); };
  const auto probe = [&](Seconds budget, Seconds start) {
    return probe_backend(
        backend, backend->device(), {Effort::quick, budget, 6 * MiB, 4 * MiB, {}}, [](const Progress&) {},
        start);
  };
  const Profile starved = probe(Seconds{1e-6}, now());
  CHECK(starved.find({.strategy = pageable_copy})->points().size() <= 3);
  CHECK(starved.disturbance == "the host was too busy for a time budget of 1 µs");

  // A slow start alone leaves the sweep its share.
  const Profile delayed = probe(Seconds{1000}, now() - Seconds{1000});
  CHECK(cut_short_at(delayed) == std::nullopt);
  CHECK(!delayed.disturbance.starts_with("the host"));
}

TEST_CASE("devices are timed all at once, and each alone" * doctest::test_suite("device")) {
  const Device device = backends_under_test().front()->device();
  const std::vector<SharedLink> links = copy_at_once({device, device});
  REQUIRE(links.size() == 2);
  for (const SharedLink& link : links) {
    for (const Seconds time :
         {link.upload_alone, link.upload_together, link.download_alone, link.download_together}) {
      const double rate = static_cast<double>(link.bytes) / time.count();
      CHECK((rate > 1e6 && rate < 1e13));
    }
  }
}

}  // namespace copyplan::test
