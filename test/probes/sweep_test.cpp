// The sweep against made-up times, whose true shape is known.
#include "probes/sweep/sweep.hpp"

#include <doctest/doctest.h>

#include <cmath>
#include <set>
#include <thread>

#include "probes/sweep/refinement.hpp"
#include "transfer/staging/routines.hpp"

namespace copyplan::test {
namespace {

constexpr Seconds never = Seconds::max();

Sweep quiet_sweep() {
  return {{{.tolerance = 0.01, .least_samples = 5, .most_samples = 20}, Seconds{1}, 1},
          {[](const SeriesKey&, Bytes) {}, [](const Sweep::Failed&) {}}};
}

Experiment made_up(const SeriesKey& key, const std::function<double(const Point&)>& seconds_at) {
  return {key,
          {KiB, 16 * KiB, 256 * KiB, MiB, 4 * MiB, 16 * MiB},
          {Seconds{1}, Seconds{1}},
          true,
          [=](const Point& point) -> Runner {
            return [=](bool /*check*/) -> Observation { return {{Seconds{seconds_at(point)}}}; };
          }};
}

double steady(const Point& point) { return 1e-5 + static_cast<double>(point.bytes) * 1e-10; }

Curve only_curve(Sweep& sweep) {
  while (sweep.round(never)) {
  }
  const auto series = sweep.series();
  REQUIRE(series.size() == 1);
  return series[0].curve;
}

}  // namespace

TEST_CASE("points gather at a step, and a straight curve gets none") {
  const auto stepped = [](const Point& point) { return steady(point) * (point.bytes > 1'500'000 ? 3 : 1); };
  Sweep straight = quiet_sweep();
  Sweep bent = quiet_sweep();
  straight.add(made_up({}, steady));
  bent.add(made_up({}, stepped));
  for (int i = 0; i < 14; ++i) {
    for (Sweep* sweep : {&straight, &bent}) {
      sweep->round(never);
      sweep->add_points_at_bends(0.05);
    }
  }
  CHECK(only_curve(straight).points().size() == 6);
  const Curve curve = only_curve(bent);
  for (const Bytes size : {1'400'000, 1'620'000}) {
    CHECK(curve.at(size).seconds.count() / stepped({size}) == doctest::Approx(1).epsilon(0.01));
  }
}

TEST_CASE("a leap is found in one go, and only before the deadline") {
  const auto leaping = [](const Point& point) { return point.bytes > 900'000 ? 1e-3 : 1e-5; };
  const auto curve_of = [](const Experiment& experiment, Seconds deadline) {
    Sweep sweep = quiet_sweep();
    sweep.add(experiment);
    sweep.round(never);
    sweep.round(never);
    sweep.bisect_jumps(deadline);
    return sweep.series().at(0).curve;
  };
  const Curve curve = curve_of(made_up({}, leaping), never);
  for (const Bytes size : {830'000, 975'000}) {
    CHECK(curve.at(size).seconds.count() / leaping({size}) == doctest::Approx(1));
  }
  CHECK(curve.points().size() <= 6 + 5);
  CHECK(curve_of(made_up({}, leaping), Seconds{}).points().size() == 6);
  CHECK(curve_of(made_up({}, steady), never).points().size() == 6);
}

TEST_CASE("laps give further samples to the quick core points alone") {
  const auto curve_of = [](double resampling_share, bool core) {
    Sweep sweep{
        {{.tolerance = 0.01, .least_samples = 5, .most_samples = 20}, Seconds{1}, 1, resampling_share},
        {[](const SeriesKey&, Bytes) {}, [](const Sweep::Failed&) {}}};
    Experiment experiment = made_up({}, steady);
    experiment.core = core;
    sweep.add(experiment);
    sweep.round(never);
    return sweep.series().at(0).curve;
  };
  // A visit takes three samples at most.
  CHECK(curve_of(0.1, true).points().front().samples > 3);
  CHECK(curve_of(0.1, true).points().back().samples <= 3);
  CHECK(curve_of(0.1, false).points().front().samples <= 3);
  CHECK(curve_of(0, true).points().front().samples <= 3);
}

TEST_CASE("a failure in a lap is reported, and takes no measured point away") {
  int failures = 0;
  Sweep sweep{{{.tolerance = 0.01, .least_samples = 5, .most_samples = 20}, Seconds{1}, 1, 0.1},
              {[](const SeriesKey&, Bytes) {}, [&](const Sweep::Failed&) { ++failures; }}};
  Experiment experiment = made_up({}, steady);
  int openings = 0;
  // The first lap follows the first visit.
  experiment.open = [&, open = experiment.open](const Point& point) {
    if (++openings == 2) throw Exception{Failure::failed, "refused once"};
    return open(point);
  };
  sweep.add(experiment);
  CHECK(only_curve(sweep).points().size() == experiment.sizes.size());
  CHECK(failures == 1);
}

TEST_CASE("tuning finds the best chunk and routine") {
  Sweep sweep = quiet_sweep();
  sweep.add(made_up({.strategy = pageable_staged, .threads = 4}, [](const Point& point) {
    const double off_best = std::abs(std::log2(static_cast<double>(point.chunk_bytes) / MiB));
    return steady(point) * (1 + off_best / 4) * (point.routine == Routine::memcpy ? 1 : 1.2);
  }));
  const Point last = only_curve(sweep).points().back();
  CHECK(last.chunk_bytes == MiB);
  CHECK(last.routine == Routine::memcpy);
}

TEST_CASE("a series ends before a size that would take too long, or at a failure") {
  Sweep sweep = quiet_sweep();
  SUBCASE("too long") {
    sweep.add(made_up({}, [](const Point& point) { return static_cast<double>(point.bytes) / MiB / 2; }));
    CHECK(only_curve(sweep).points().back().bytes == MiB);
  }
  SUBCASE("out of memory") {
    sweep.add(made_up({}, [](const Point& point) {
      if (point.bytes > MiB) throw Exception{Failure::failed, "no memory"};
      return steady(point);
    }));
    CHECK(only_curve(sweep).points().back().bytes == MiB);
    CHECK(sweep.failures().at(0).reason == "no memory");
  }
}

TEST_CASE("past its deadline a sweep still gives every series two points, and one that shows its rate") {
  Sweep sweep = quiet_sweep();
  sweep.add(made_up({}, [](const Point& point) { return steady(point) * 100; }));
  sweep.round(Seconds{});
  const Curve curve = sweep.series().at(0).curve;
  CHECK(curve.points().size() == 3);
  CHECK(curve.points().back().bytes == MiB);
  CHECK(sweep.was_cut_short({}));
}

TEST_CASE("samples that another process held up neither end a series nor set its rate") {
  // Too long for a warm-up, so the run that checks the bytes is a point's first sample.
  const auto truth = [](Bytes size) { return 1.1e-3 + static_cast<double>(size) * 4e-10; };
  const std::vector<Bytes> sizes{1, 256, 4 * KiB, 16 * KiB, 64 * KiB, 256 * KiB, MiB, 4 * MiB, 16 * MiB};
  for (const Seconds deadline : {never, Seconds{}}) {
    for (const Bytes held_up : sizes) {
      for (const double delay : {4e-3, 50e-3}) {
        Experiment pinning{{.term = Term::allocate}, sizes, {Seconds{40e-3}, Seconds{10e-3}}, true};
        pinning.open = [&](const Point& point) -> Runner {
          return [&, size = point.bytes](bool check) -> Observation {
            // A visit that has lasted so long takes no further sample.
            std::this_thread::sleep_for(std::chrono::microseconds{check ? 400 : 0});
            return {{Seconds{truth(size) + (check && size == held_up ? delay : 0)}}};
          };
        };
        Sweep sweep = quiet_sweep();
        sweep.add(pinning);
        for (int round = 0; round < 3; ++round) sweep.round(deadline);
        const Curve curve = sweep.series().at(0).curve;
        INFO(held_up, " B held up by ", delay, " s, in time: ", deadline == never);
        CHECK(curve.covers(MiB));
        CHECK(curve.at(GiB).seconds.count() / truth(GiB) < 3);
      }
    }
  }
}

TEST_CASE("past the deadline a large second point moves towards the first") {
  Experiment wide = made_up({}, steady);
  wide.sizes = {2 * MiB, 32 * MiB};
  for (const auto& [deadline, second] : {std::pair{never, 32 * MiB}, std::pair{Seconds{}, 8 * MiB}}) {
    Sweep sweep = quiet_sweep();
    sweep.add(wide);
    sweep.round(deadline);
    sweep.round(Seconds{});
    const Curve curve = sweep.series().at(0).curve;
    CHECK(curve.points().size() == 2);
    CHECK(curve.points().back().bytes == second);
  }
}

TEST_CASE("a second point is not tuned if it proves slow, or comes past the deadline") {
  Seconds deadline = never;
  double second_takes = 1e-4;
  bool tuned = false;
  SUBCASE("quick and in time") { tuned = true; }
  SUBCASE("slow") { second_takes = 2; }
  SUBCASE("late") { deadline = {}; }

  std::set<Routine> tried;
  Experiment packing =
      made_up({.strategy = {Allocation::pageable, Transfer::packed}, .threads = 1}, [&](const Point& point) {
        if (point.bytes == 32 * KiB) return 1e-5;
        tried.insert(point.routine);
        return second_takes;
      });
  packing.sizes = {32 * KiB, MiB};
  packing.core = false;
  Sweep sweep = quiet_sweep();
  sweep.add(packing);
  sweep.round(deadline);
  CHECK(sweep.series().at(0).curve.points().size() == 2);
  CHECK((tried.size() > 1) == (tuned && cpu_has(Routine::streaming)));
}

TEST_CASE("piece sizes are added around a step in the cost of each piece") {
  const auto family = [](Bytes step_above) {
    std::vector<Series> all;
    for (const Bytes width : {256, 1024, 4096, 16384}) {
      Series one{{.strategy = {Allocation::pinned, Transfer::batch},
                  .layout = Layout::pieces,
                  .piece_bytes = width}};
      for (const Bytes count : {2, 1024}) {
        one.curve.insert(
            {count * width, {Seconds{static_cast<double>(count) * (width > step_above ? 4e-6 : 1e-6)}}});
      }
      all.push_back(one);
    }
    return all;
  };
  CHECK(series_at_steps(family(GiB), 0.2).empty());
  const auto added = series_at_steps(family(2000), 0.2);
  CHECK(std::count_if(added.begin(), added.end(),
                      [](const SeriesKey& key) { return key.piece_bytes == 2048; }) == 1);
}

}  // namespace copyplan::test
