// The savings that `run --report` estimates from made-up counters.
#include "cli/rerouting/savings.hpp"

#include <memory>

#include "cli/rerouting/report.hpp"
#include "made_up/checks.hpp"

namespace copyplan::cli {
namespace {

using namespace std::chrono_literals;
using intercept::CopyKind;

constexpr std::uint64_t one_second = 1'000'000'000;

// A job that rerouted 10 GB of uploads in a fifth of a second. The planner gave 1 s for their plain calls.
struct CountedJob {
  explicit CountedJob(CopyKind kind = {}) : group{counters->upload_groups[kind.index()]} {
    counters->processes = 1;
    counters->uploads.all.add(10 * one_second);
    group.bytes = 10 * one_second;
    group.unit_nanoseconds = one_second;
    group.own_nanoseconds = one_second / 5;
  }

  void follow_profile() { group.expected_nanoseconds = group.expected_unit_nanoseconds = one_second; }
  void time_plain_calls(int count, double pace) {
    for (int call = 0; call < count; ++call) group.add_plain(pace);
  }
  Saving saving() const { return estimate_savings(*counters).on_clock; }
  bool holds(Seconds truth) const { return saving().least <= truth && truth <= saving().most; }
  std::string text() const { return run_report_text(*counters, 10s); }

  std::unique_ptr<intercept::Counters> counters = std::make_unique<intercept::Counters>();
  intercept::CopyGroup& group;
};

}  // namespace

TEST_CASE("no saving is claimed while nothing is known of the plain call") {
  const CountedJob job;
  CHECK(says(job.text(), "rerouted 10 GB in 1 copy.\n"));
  CHECK(says(job.text(), "not timed"));
}

TEST_CASE("a profile alone gives a range, which holds cached data and a slower host") {
  CountedJob job;
  job.follow_profile();
  CHECK(says(job.text(), "saved between 200 ms and 2.3 s."));
  job.group.own_nanoseconds = one_second;
  CHECK(says(job.text(), "saved up to 1.5 s or lost up to 600 ms."));
  // A file that is not cached slows both ways alike.
  job.group.own_nanoseconds = 60 * one_second;
  CHECK(job.holds(0s));
  CHECK(says(job.text(), "lost between 0 and "));
}

TEST_CASE("many timings give a figure, whatever the profile says") {
  CountedJob job;
  job.follow_profile();
  job.time_plain_calls(20, 3);
  CHECK(says(job.text(), "and saved about 2.8 s."));
  job.counters->setup_nanoseconds = one_second / 10;
  CHECK(says(job.text(), "and saved about 2.7 s."));
  job.group.own_nanoseconds = 6 * one_second;
  CHECK(says(job.text(), "and lost about 3.1 s."));
}

TEST_CASE("the quickest timing does not stand for all, and a stall does not either") {
  CountedJob mixed;
  mixed.time_plain_calls(5, 1);
  mixed.time_plain_calls(5, 5);
  CHECK(mixed.holds(2.8s));
  for (const int usual : {0, 1, 5}) {
    CountedJob stalled;
    stalled.time_plain_calls(1, 13);
    stalled.time_plain_calls(usual, 1.1);
    CHECK(stalled.holds(0.9s));
  }
}

TEST_CASE("a timing stands only for copies of its own kind and about its size") {
  CHECK(CopyKind::band_of(512 * KiB - 1) == 0);
  CHECK(CopyKind::band_of(4 * MiB - 1) == 1);
  CHECK(CopyKind::band_of(4 * MiB) == 2);
  CHECK(CopyKind::band_of(max_bytes) == 3);
  const CountedJob job;
  for (std::size_t index = 0; index < CopyKind::count; ++index) {
    CHECK(CopyKind::at(index).index() == index);
    if (index != CopyKind{}.index()) job.counters->upload_groups[index].add_plain(2);
  }
  CHECK(job.saving().bytes == 0);
}

TEST_CASE("an upload that does not wait may save nothing") {
  CountedJob job{{.is_special = true}};
  job.time_plain_calls(20, 1);
  job.group.waiting_nanoseconds = 30 * one_second;
  CHECK(job.saving().likely == 0s);
  CHECK(says(job.text(), "and saved between 0 and 950 ms."));
}

TEST_CASE("savings add up for threads that follow each other, but need not for those side by side") {
  for (const std::uint64_t stagger : {1, 100}) {
    CountedJob job;
    job.time_plain_calls(20, 4.2);
    for (std::uint64_t thread = 0; thread < 4; ++thread)
      job.counters->next_thread().add(thread * stagger, thread * stagger + 50, GiB, 50);
    CHECK(job.saving().likely.count() == doctest::Approx(stagger == 1 ? 1 : 4));
    CHECK(job.holds(1s) == (stagger == 1));
    CHECK(job.holds(4s));

    const auto outer = std::make_unique<intercept::Counters>();
    outer->add(*job.counters);
    CHECK(run_report_json(*outer, 10s) == run_report_json(*job.counters, 10s));
  }
}

TEST_CASE("savings add up for threads that take turns, each sleeping while the other works") {
  const auto saved = [](std::uint64_t cpu_of_each, Bytes overlapped) {
    CountedJob job;
    job.time_plain_calls(20, 4.2);
    for (const std::uint64_t start : {1, 10}) job.counters->next_thread().add(start, 100, GiB, cpu_of_each);
    job.counters->overlapped_bytes = overlapped;
    return job.saving().likely.count();
  };
  CHECK(saved(50, 0) == doctest::Approx(4));
  CHECK(saved(50, GiB / 4) == doctest::Approx(2));
  CHECK(saved(90, 0) == doctest::Approx(2));
  CHECK(saved(5, 0) == doctest::Approx(2));  // Both may be waiting for something else.
}

TEST_CASE("the extra CPU time is the helpers', less what the callers saved") {
  CountedJob job;
  job.time_plain_calls(20, 1.2);
  job.counters->helper_cpu_nanoseconds = 3 * one_second;
  CHECK(says(job.text(), "Helper threads took 3 s. In all, rerouting added about 2 s."));
  CHECK(says(run_report_json(*job.counters, 10s), "\"extra_cpu_seconds\":2"));
}

}  // namespace copyplan::cli
