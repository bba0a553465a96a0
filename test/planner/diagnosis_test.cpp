// Slow copies from public reports, on the recorded GPU, and the rules that every diagnosis keeps.
#include "planner/explain/diagnosis.hpp"

#include <set>

#include "base/parse.hpp"
#include "base/text.hpp"
#include "formats/profile_json.hpp"
#include "made_up/checks.hpp"

namespace copyplan {
namespace {

using namespace std::chrono_literals;

const std::vector<Served>& recorded_gpus() {
  static const std::vector<Served> gpus = [] {
    std::vector<Served> all;
    for (Profile& profile : load_export("profiles/nvidia.json"))
      all.push_back(made_up::serve(std::move(profile)));
    return all;
  }();
  return gpus;
}

std::vector<std::string> ids_of(const Diagnosis& diagnosis) {
  std::vector<std::string> ids;
  for (const Cause& cause : diagnosis.causes) ids.push_back(cause.id);
  return ids;
}

std::set<std::string> ruled_out_by(const PlanRequest& request, Circumstances known) {
  std::set<std::string> ids;
  if (request.reuse > 1 && !known.first_call_only)
    ids.insert({"page_faults", "mapped_file", "pinned_each_time", "first_use"});
  if (!known.first_call_only) ids.insert("pinning");
  if (request.memory == Memory::warm || request.memory == Memory::pinned) ids.insert("slow_mapping");
  if (request.memory == Memory::warm) ids.insert({"page_faults", "mapped_file", "file_not_cached"});
  if (request.memory == Memory::pinned) ids.insert({"mapped_file", "file_not_cached"});
  if (known.synced) ids.insert({"queued_work", "only_enqueued"});
  if (known.first_call_only)
    ids.insert({"not_pinned", "pinned_each_time", "degraded_link", "many_small_copies"});
  return ids;
}

void check_order_of_causes(const Served& gpu, const PlanRequest& request, Circumstances known) {
  const Seconds expected = diagnose(gpu, request, 1s).expected.timing.seconds;
  for (const double factor : {0.01, 2.0, 5.0, 12.0, 30.0, 1e4}) {
    const Diagnosis diagnosis = diagnose(gpu, request, expected * factor, known);
    INFO(name_of(request.memory), ", reuse ", request.reuse, ", times ", factor);
    REQUIRE_FALSE(diagnosis.next_step.empty());
    for (const Cause& cause : diagnosis.causes)
      CHECK_MESSAGE(!ruled_out_by(request, known).contains(cause.id), cause.id);
    if (known.synced) CHECK_FALSE(says(diagnosis.next_step, traits(gpu->profile.device.api).finish_call));
    if (diagnosis.causes.empty()) continue;
    const double miss = diagnosis.causes.front().predicted.value_or(diagnosis.observed) / diagnosis.observed;
    CHECK((miss > 0.5 && miss < 2));
  }
}

}  // namespace

TEST_CASE("a list of arrays that was converted first is work on the host") {
  const PlanRequest request{.bytes = parse_size("10x3x1024x1024", "float64")};
  for (const Served& gpu : recorded_gpus()) {
    CHECK(any_says(ids_of(diagnose(gpu, request, 1.967s)), "host_work"));
    const Cause first = diagnose(gpu, request, 1.967s, {.synced = true}).causes.at(0);
    CHECK(first.id == "host_work");
    for (const char* word : {"conversion", "cast", "strided", "unaligned"}) CHECK(says(first.summary, word));
    CHECK_FALSE(any_says(ids_of(diagnose(gpu, {.bytes = 4}, 5min)), "host_work"));
  }
}

TEST_CASE("a file on network storage is not cached") {
  for (const Served& gpu : recorded_gpus()) {
    const Diagnosis diagnosis = diagnose(gpu, {.bytes = 6'900'000'000, .memory = Memory::file}, 45s);
    CHECK(diagnosis.causes.at(0).id == "file_not_cached");
    CHECK(diagnosis.most_saved > 40s);
    CHECK(any_says(ids_of(diagnose(gpu, {.bytes = 6'900'000'000}, 45s)), "file_not_cached"));
  }
}

TEST_CASE("a reused pinned buffer at 2 GB/s points to the link") {
  for (const Served& gpu : recorded_gpus()) {
    const Diagnosis diagnosis =
        diagnose(gpu, {.bytes = 64 * MiB, .memory = Memory::pinned, .reuse = 1000}, 33.6ms);
    CHECK(diagnosis.verdict == Verdict::slow_transfer);
    CHECK(diagnosis.causes.at(0).id == "degraded_link");
  }
}

TEST_CASE("a first call of five minutes compiled kernels") {
  for (const Served& gpu : recorded_gpus()) {
    CHECK(any_says(diagnose(gpu, {.bytes = 4}, 5min).notes, "--first-call-only or --synced"));
    for (const Circumstances known : {Circumstances{true, false}, {true, true}, {false, true}})
      CHECK(diagnose(gpu, {.bytes = 4}, 5min, known).causes.at(0).id == "first_use");
    CHECK(says(diagnose(gpu, {.bytes = 4}, 5min, {.first_call_only = true}).next_step,
               "binaries for this GPU"));
  }
}

TEST_CASE("a slow first copy into pinned memory is pinning, unless it is far slower than that") {
  const PlanRequest request{
      .bytes = parse_size("9.7GiB"), .direction = Direction::d2h, .memory = Memory::pinned};
  const Served& gpu = recorded_gpus().front();
  const auto first_call = [&](Seconds took) {
    return diagnose(gpu, request, took, {.first_call_only = true});
  };
  CHECK(first_call(4.85s).verdict == Verdict::slow_transfer);
  CHECK(first_call(4.85s).causes.at(0).predicted.value_or(0s) / 4.85s == doctest::Approx(1).epsilon(0.1));
  for (const Seconds took : {1.0s, 2.5s, 4.85s, 10.0s, 15.0s})
    CHECK(first_call(took).causes.at(0).id == "pinning");
  CHECK(first_call(5min).causes.at(0).id == "first_use");
  // A framework may pin a buffer of its own for a first upload.
  CHECK(diagnose(gpu, {.bytes = GiB}, 600ms, {.first_call_only = true}).causes.at(0).id == "pinning");
}

TEST_CASE("a copy that is as expected may still gain from pinned memory") {
  const Served& gpu = recorded_gpus().front();
  const Diagnosis pinned = diagnose(gpu, {.bytes = 864 * KiB, .memory = Memory::pinned}, 25us);
  CHECK(pinned.most_saved == 0s);
  const Seconds time = pinned.expected.timing.seconds;
  for (const Memory memory : {Memory::file, Memory::pageable, Memory::warm}) {
    const Diagnosis diagnosis = diagnose(gpu, {.bytes = 864 * KiB, .memory = memory}, 92us);
    CHECK(diagnosis.verdict == Verdict::as_expected);
    CHECK(diagnosis.most_saved / (92us - time) == doctest::Approx(1));
    CHECK((says(diagnosis.next_step, format_time(time)) || any_says(diagnosis.notes, format_time(time))));
  }
  CHECK(diagnose(gpu, {.bytes = 4}, 7us).most_saved == 0s);
}

TEST_CASE("a stalled copy from a mapped file may be the driver's doing") {
  for (const Served& gpu : recorded_gpus()) {
    const auto ids = ids_of(diagnose(gpu, {.bytes = 32 * MiB, .memory = Memory::file}, 16s));
    CHECK(ids.at(0) == "file_not_cached");
    CHECK(ids.at(1) == "slow_mapping");
    for (const Memory memory : {Memory::file, Memory::pageable})
      CHECK(any_says(ids_of(diagnose(gpu, {.bytes = 32 * MiB, .memory = memory}, 2min)), "slow_mapping"));
  }
}

TEST_CASE("no cause is named that is ruled out, and none leads that misses by a factor of two") {
  for (const Memory memory : {Memory::pageable, Memory::warm, Memory::pinned, Memory::file}) {
    for (const std::uint64_t reuse : {1, 1000}) {
      for (const Circumstances known : {Circumstances{}, {true, false}, {false, true}})
        check_order_of_causes(recorded_gpus().front(), {.bytes = 64 * MiB, .memory = memory, .reuse = reuse},
                              known);
    }
  }
}

}  // namespace copyplan
