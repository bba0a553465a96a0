#include "made_up/checks.hpp"
#include "planner/cost/usual_cost.hpp"
#include "planner/explain/calls.hpp"
#include "planner/model/profile.hpp"

namespace copyplan {
namespace {

constexpr made_up::Traits truth;
constexpr Strategy pinned_rect{Allocation::pinned, Transfer::rect};
constexpr Strategy pinned_loop{Allocation::pinned, Transfer::loop};
constexpr Strategy pinned_zero_copy{Allocation::pinned, Transfer::zero_copy};

const Served& discrete() {
  static const Served served = made_up_device();
  return served;
}

CostedChoice costed(const PlanRequest& request, Strategy strategy) {
  return candidate_in(plan_for(discrete(), request), strategy);
}

double seconds_of(const PlanRequest& request, Strategy strategy) {
  return costed(request, strategy).timing.seconds.count();
}

Seconds series_at(const SeriesKey& key, Bytes size) {
  return discrete()->profile.find(key)->at(size).seconds;
}

}  // namespace

TEST_CASE("set-up is spread over the reuse, and warm-up is kept apart") {
  constexpr Bytes size = 15'000'000;
  const Seconds setup = truth.registering(size) + truth.unregistering(size);
  CHECK(seconds_of({.bytes = size, .reuse = 10}, registered_copy) == about(truth.link(size) + setup / 10));
  const TransferPlan plan = plan_for(discrete(), {.bytes = size});
  CHECK(plan.best.choice == Choice{pageable_staged, 8, 512 * KiB, Routine::streaming});
  CHECK(plan.best.timing.seconds == plan.best.transfer);
  CHECK(plan.best.warmup.count() == about(Seconds{12e-3}));
  CHECK(plan.warmup_repaid_after ==
        std::ceil(plan.best.warmup / (truth.pageable_upload(size) - plan.best.transfer)));
  CHECK(seconds_of({.bytes = size, .direction = Direction::roundtrip}, registered_copy) ==
        about(2 * truth.link(size) + setup));
}

TEST_CASE("the caller's memory decides the candidates and their set-up") {
  const TransferPlan pinned = plan_for(discrete(), {.bytes = MiB, .memory = Memory::pinned, .pin_budget = 0});
  CHECK(pinned.best.timing.seconds.count() == about(truth.link(MiB)));
  CHECK(pinned.alternatives.empty());

  const PlanRequest any{.bytes = MiB, .memory = Memory::any};
  CHECK(costed(any, registered_copy).setup.count() ==
        about(costed(any, pageable_copy).setup + truth.registering(MiB) + truth.unregistering(MiB)));
  CHECK(costed({.bytes = 64, .memory = Memory::any}, pinned_copy).choice.allocator == Allocator::driver);
  CHECK(costed({.bytes = GiB, .memory = Memory::any, .reuse = 100'000}, pinned_copy).choice.allocator ==
        Allocator::huge_pages);
  CHECK(says(
      reason_against(plan_for(discrete(), {.bytes = MiB, .direction = Direction::d2h, .memory = Memory::any}),
                     {Allocation::write_combined, Transfer::copy}),
      "uploads only"));
}

TEST_CASE("a buffer yet to be allocated is registered at the heap's price, where that was measured") {
  Profile profile = made_up::profile_of();
  made_up::set_series(profile, {.term = Term::allocate, .strategy = registered_copy, .memory = Memory::any},
                      made_up::curve_of([](Bytes size) { return truth.registering(size) + Seconds{70e-6}; }));
  const auto surcharge = [&](Memory memory) {
    const PlanRequest request{.bytes = MiB, .memory = memory};
    return candidate_in(plan_for(made_up::serve(profile), request), registered_copy).setup -
           costed(request, registered_copy).setup;
  };
  CHECK(surcharge(Memory::any).count() == about(Seconds{70e-6}));
  CHECK(surcharge(Memory::pageable).count() == 0);
}

TEST_CASE("only the first transfer of fresh pages takes their faults") {
  constexpr Bytes size = 50'000'000;
  const Seconds first = series_at({.strategy = pageable_copy, .memory = Memory::fresh}, size);
  CHECK(seconds_of({.bytes = size, .memory = Memory::fresh}, pageable_copy) == about(first));
  CHECK(seconds_of({.bytes = size, .memory = Memory::fresh, .reuse = 4}, pageable_copy) ==
        about((first + 3 * truth.pageable_upload(size)) / 4));
  CHECK(costed({.bytes = size, .memory = Memory::fresh, .threads = 3}, pageable_staged).choice.threads == 1);
  const Strategy loop{Allocation::pageable, Transfer::loop};
  CHECK(costed({.bytes = size, .memory = Memory::fresh, .pieces = 100}, loop).setup.count() ==
        about(first - truth.pageable_upload(size)));
}

TEST_CASE("limits hold, and the admin's only tighten") {
  CHECK(costed({.bytes = GiB, .threads = 5}, pageable_staged).choice.threads == 4);
  const Served capped = made_up::serve(
      made_up::profile_of(), {.max_threads = 2, .pin_budget = 64 * MiB, .forbidden = {pageable_copy}});
  const TransferPlan plan = plan_for(capped, {.bytes = GiB, .threads = 8, .pin_budget = 4 * GiB});
  CHECK(plan.best.choice.threads == 2);
  CHECK(says(reason_against(plan, registered_copy), "over the budget of 64 MiB"));
  CHECK(says(reason_against(plan, pageable_copy), "forbidden"));
  CHECK(says(refusal_of([&] { plan_for(capped, {.bytes = GiB, .exclude = {pageable_staged}}); }),
             "every strategy"));
  CHECK(Advisor{capped, {.exclude = {pageable_staged}}}.ranges().back().to_bytes == 64 * MiB);
  const TransferPlan rows =
      plan_for(discrete(), {.bytes = MiB, .rows = 1024, .pitch = MiB, .pin_budget = 64 * MiB});
  CHECK(says(reason_against(rows, {Allocation::registered, Transfer::rect}), "pins 1.07 GB"));
}

TEST_CASE("more threads must earn their keep") {
  Profile profile = made_up::profile_of();
  const auto threads_at = [&](double rate) {
    made_up::set_series(profile, {.strategy = pageable_staged, .threads = 4},
                        made_up::curve_of(made_up::Line{92e-6, rate}));
    return plan_for(made_up::serve(profile), {.bytes = GiB}).best.choice.threads;
  };
  CHECK(threads_at(44.5e9) == 4);
  CHECK(threads_at(43e9) == 8);
}

TEST_CASE("fewer threads that tie but are unsteady are passed over") {
  Profile profile = made_up::profile_of();
  const auto threads_at = [&](double rate, int threads = 4) {
    Curve unsteady;
    const Curve steady = made_up::curve_of(made_up::Line{92e-6, rate});
    for (Point point : steady.points()) {
      point.timing.high *= 1.08;
      unsteady.insert(point);
    }
    made_up::set_series(profile, {.strategy = pageable_staged, .threads = threads}, unsteady);
    return plan_for(made_up::serve(profile), {.bytes = GiB}).best.choice.threads;
  };
  CHECK(threads_at(44.5e9) == 8);
  CHECK(threads_at(45.3e9) == 8);
  // The four, though quickest, must not lower the bar for the two.
  CHECK(threads_at(44.8e9, 2) == 8);
  CHECK(threads_at(50e9) == 4);
}

TEST_CASE("passes count the same work on both sides") {
  constexpr Bytes size = 6'000'000;
  for (const double passes : {0.25, 1.0, 3.0, 10.0}) {
    const PlanRequest request{.bytes = size, .memory = Memory::pinned, .gpu_passes = passes};
    const auto read = static_cast<Bytes>(size * passes);
    CHECK(seconds_of(request, pinned_zero_copy) == about(truth.in_place(read)));
    CHECK(seconds_of(request, pinned_copy) == about(truth.link(size) + truth.kernel(read)));
    CHECK(costed(request, pinned_copy).extrapolated == (passes > 4));
  }
  CHECK(seconds_of(
            {.bytes = size, .direction = Direction::roundtrip, .memory = Memory::pinned, .gpu_passes = 3},
            pinned_zero_copy) == about(truth.in_place(3 * size) + truth.in_place(size)));
  const Strategy prefetch{Allocation::managed, Transfer::prefetch};
  CHECK(costed({.bytes = size, .memory = Memory::any, .gpu_passes = 0.01}, prefetch).transfer ==
        costed({.bytes = size, .memory = Memory::any, .gpu_passes = 1}, prefetch).transfer);
  const TransferPlan sparse =
      plan_for(made_up_device("opencl"), {.bytes = size, .memory = Memory::pinned, .gpu_passes = 0.01});
  CHECK(candidate_in(sparse, pinned_zero_copy).transfer.count() == about(truth.in_place(size)));
  const PlanRequest read_back{.bytes = size, .memory = Memory::any, .cpu_passes = 2};
  CHECK(costed(read_back, {Allocation::write_combined, Transfer::copy}).cpu_read.count() ==
        about(100 * costed(read_back, registered_copy).cpu_read, 1e-3));
}

TEST_CASE("pieces between measured sizes follow a + count * b + bytes * c") {
  for (const auto& [count, width] :
       std::vector<std::pair<Bytes, Bytes>>{{1000, 256}, {1000, 100}, {7, 30'000}, {3, 70'000}, {2, 17}}) {
    const PlanRequest request{.bytes = count * width, .memory = Memory::pinned, .pieces = count};
    CHECK(seconds_of(request, pinned_loop) == about(truth.link(request.bytes) + Seconds{2e-6} * count));
  }
  const Batching batching = batching_of(*discrete(), {.bytes = 256'000, .pieces = 1000}).value_or(Batching{});
  CHECK(batching.one_transfer.count() == about(truth.pageable_upload(256'000)));
  CHECK(batching.saved().count() == about(Seconds{2e-3}));
}

TEST_CASE("a rectangle pays for wide, odd and device pitches") {
  constexpr Bytes rows = 10'000;
  const auto per_row = [&](Bytes width, Bytes pitch, std::optional<Bytes> device_pitch = {}) {
    const PlanRequest request{.bytes = rows * width,
                              .memory = Memory::pinned,
                              .rows = rows,
                              .pitch = pitch,
                              .device_pitch = device_pitch};
    return (costed(request, pinned_rect).transfer - truth.link(request.bytes)) / Seconds{1e-9} / rows;
  };
  CHECK(per_row(64, 128) == doctest::Approx(1));
  CHECK(per_row(64, 128 + wide_row_gap) == doctest::Approx(3));
  CHECK(per_row(64, 64 + 512) == doctest::Approx(2).epsilon(0.01));
  CHECK(per_row(64, 127) == doctest::Approx(20));
  CHECK(per_row(63, 124) == doctest::Approx(20));
  CHECK(per_row(64, 124) == doctest::Approx(20));
  CHECK(per_row(64, 127, 128) == doctest::Approx(21));
  CHECK(per_row(8192, 16'383) == doctest::Approx(1));
  CHECK(any_says(plan_for(discrete(), {.bytes = MiB, .rows = 1024, .pitch = 1024}).notes, "contiguous"));
  CHECK(plan_for(discrete(), {.bytes = 64, .pieces = 1}).best.choice.strategy == pageable_copy);
}

TEST_CASE("compute hides a copy as far as was measured") {
  const PlanRequest request{.bytes = 64'000'000, .memory = Memory::pinned, .compute = Seconds{5e-3}};
  const OverlapAdvice whole = plan_for(discrete(), request).overlap.value_or(OverlapAdvice{});
  CHECK(whole.hidden.count() == about(truth.link(request.bytes)));
  CHECK(whole.total.count() == about(Seconds{5e-3}));
  CHECK(whole.streams == 2);
  CHECK(whole.chunks == 14);
  const PlanRequest pageable{
      .bytes = request.bytes, .compute = request.compute, .exclude = {pageable_staged, registered_copy}};
  const OverlapAdvice none = plan_for(discrete(), pageable).overlap.value_or(OverlapAdvice{});
  CHECK(none.streams == 1);
  CHECK(says(none.obstacle, "took turns"));

  Profile older = made_up::profile_of();
  older.readings.overlaps.clear();
  CHECK(
      says(plan_for(made_up::serve(older), request).overlap.value_or(OverlapAdvice{}).obstacle, "re-probe"));
}

TEST_CASE("a missing curve says re-probe") {
  Profile older = made_up::profile_of();
  std::erase_if(older.series, [](const Series& series) {
    return series.key.layout != Layout::contiguous || series.key.memory == Memory::file ||
           series.key.strategy == pageable_staged;
  });
  const Served served = made_up::serve(older);
  const TransferPlan plan = plan_for(served, {.bytes = MiB});
  CHECK(says(reason_against(plan, pageable_staged), "re-probe"));
  CHECK(any_says(plan.notes, "re-probe"));
  CHECK(says(refusal_of([&] { plan_for(served, {.bytes = MiB, .pieces = 4}); }, Failure::not_ready),
             "re-probe"));
  CHECK(
      says(refusal_of([&] { plan_for(served, {.bytes = MiB, .memory = Memory::file}); }, Failure::not_ready),
           "file memory"));
  CHECK(cost_candidates(*served, {.bytes = MiB, .pieces = 4}).empty());
}

TEST_CASE("an answer says what it rests on") {
  CHECK(plan_for(discrete(), {.bytes = GiB}).basis == Basis::measured);
  CHECK(plan_for(discrete(), {.bytes = GiB}).notes.empty());
  CHECK(plan_for(discrete(), {.bytes = GiB + 1}).basis == Basis::extrapolated);
  CHECK(any_says(plan_for(discrete(), {.bytes = 100 * GiB}).notes, "cannot hold 100 GiB"));
  CHECK(any_says(plan_for(made_up_device("opencl"), {.bytes = 30 * GiB}).notes, "in one buffer"));
  CHECK(any_says(plan_for(made_up_device("cpu"), {.bytes = 1}).notes, "is a CPU"));

  ServedProfile stale{made_up::profile_of(), Basis::stale, "the driver\x1b changed"};
  stale.profile.disturbance = "another process used the GPU";
  const TransferPlan plan = plan_for(std::make_shared<ServedProfile>(stale), {.bytes = 8 * GiB});
  CHECK(plan.basis == Basis::stale);
  for (const char* part : {"the driver\\x1b changed", "another process", "extrapolated"})
    CHECK(any_says(plan.notes, part));
}

TEST_CASE("a curve's fixed overhead and peak rate") {
  const CurveSummary summary = summarise(made_up::curve_of(made_up::Line{10e-6, 20e9}));
  CHECK(summary.fixed_overhead.count() == about(Seconds{10e-6}));
  CHECK(summary.peak_bytes_per_second == doctest::Approx(20e9).epsilon(0.001));
  CHECK(static_cast<double>(summary.half_peak_bytes) == doctest::Approx(200'000).epsilon(0.001));
}

TEST_CASE("the calls to write") {
  const Calls registered =
      calls_for(Api::cuda, {registered_copy}, {.bytes = MiB, .direction = Direction::roundtrip});
  CHECK(any_says(registered.once, "cudaHostRegister("));
  CHECK(any_says(registered.each, "cudaMemcpyHostToDevice"));
  CHECK(any_says(registered.each, "cudaMemcpyDeviceToHost"));
  CHECK(any_says(registered.finally, "cudaHostUnregister"));
  CHECK(calls_for(Api::cuda, {pinned_copy}, {.bytes = MiB, .memory = Memory::pinned}).once.empty());
  CHECK(any_says(calls_for(Api::opencl, {pageable_staged}, {.bytes = MiB}).each,
                 "copyplan_upload(mover, device, 0, host, bytes, queue"));
  const TransferPlan hidden = plan_for(made_up_device(), {.bytes = 64'000'000, .compute = Seconds{5e-3}});
  const int chunks = hidden.overlap.value_or(OverlapAdvice{}).chunks;
  CHECK(chunks > 1);
  CHECK(any_says(calls_for(hidden).once, "chunks = " + std::to_string(chunks)));
  CHECK(any_says(calls_for(hidden).each, "cudaStreamWaitEvent(stream, ready[i]"));
  for (const CatalogueEntry& entry : catalogue()) {
    if (!entry.exists_on(Api::opencl)) continue;
    const Calls calls = calls_for(Api::opencl, {entry.strategy}, {.bytes = MiB, .memory = Memory::any});
    CHECK_FALSE((calls.each.empty() || any_says(calls.once, "cuda") || any_says(calls.each, "cuda")));
    CHECK_FALSE(says(instruction_for(Api::opencl, {entry.strategy}, {}), "cuda"));
  }
}

}  // namespace copyplan
