// The mover against what happens now, as opposed to what a profile promised.
#include <thread>

#include "test/transfer/mover_bench.hpp"

namespace copyplan::test {
namespace {

bool stages_without_a_profile(const Device& device) {
  return device.kind == DeviceKind::gpu && staging_threads_for(device, {}) >= 2;
}

}  // namespace

TEST_SUITE_BEGIN("device");

TEST_CASE("a plan that loses gives way to the plain call, until there is a new profile") {
  for (const auto& real : backends_under_test()) {
    Bench bench{real, pageable_staged, 128 * KiB};  // The plain call is promised 1.25 ms.
    bench.mover->prepare();
    bench.backend->before_copy = [] { std::this_thread::sleep_for(100ms); };
    CHECK(bench.upload().choice.strategy == pageable_staged);
    CHECK(bench.upload().choice.strategy == pageable_staged);
    const CopyOutcome outcome = bench.upload();
    CHECK(outcome.choice.strategy == pageable_copy);
    CHECK(outcome.fallback == Fallback::plain_is_faster);
    CHECK(bench.mover->start(Direction::h2d, bench.block(), bench.stream.get())->outcome().fallback ==
          Fallback::plain_is_faster);

    bench.mover->follow(favouring(real->device(), pageable_staged));
    CHECK(bench.upload().choice.strategy == pageable_staged);
  }
}

TEST_CASE("a strategy that fails leaves the copy to the plain call, or to the program's own") {
  for (const auto& real : backends_under_test()) {
    Bench bench{real, pageable_staged};
    bench.mover->prepare();
    bench.backend->before_copy = [] { throw Exception{Failure::failed, "the ring broke"}; };
    CHECK(bench.upload().fallback == Fallback::strategy_failed);
    CHECK(bench.mover->last_pinning_error() == "the ring broke");

    int calls = 0;
    const auto own_call = [&] { ++calls; };
    const auto take_turn = [] { return true; };
    const ProgramCall program{own_call, take_turn};
    bench.backend->before_plain_copy = [] { FAIL("the program's own call should have been made"); };
    bench.mover->move(Direction::h2d, bench.block(), bench.stream.get(), &program);
    CHECK(calls == 1);
  }
}

TEST_CASE("without a profile, the first large upload to a GPU is staged, and a small one is not") {
  for (const auto& real : backends_under_test()) {
    Bench bench{real, pageable_staged, 64 * MiB};
    bench.mover->follow(nullptr);
    const bool staged = stages_without_a_profile(real->device());
    const CopyOutcome outcome = bench.upload();
    CHECK(outcome.choice.strategy == (staged ? pageable_staged : pageable_copy));
    CHECK(outcome.fallback == (staged ? Fallback::none : Fallback::no_profile));
    bench.data.resize(MiB / 2);
    CHECK(bench.upload().fallback == Fallback::no_profile);
  }
}

TEST_CASE("nothing is staged on trial if the admin's limits forbid it") {
  for (const auto& real : backends_under_test()) {
    Bench bench{real, pageable_staged, 64 * MiB};
    bench.mover =
        std::make_unique<DeviceMover>(bench.backend, DeviceMover::Observer{},
                                      MoverOptions{.until_profile = {.forbidden = {pageable_staged}}});
    CHECK(bench.upload().fallback == Fallback::no_profile);
    bench.mover->follow(favouring(real->device(), pageable_staged));
    CHECK(bench.upload().choice.strategy == pageable_staged);
  }
}

TEST_CASE("copies of pinned memory in between do not keep a losing trial going") {
  for (const auto& real : backends_under_test()) {
    if (!stages_without_a_profile(real->device())) continue;
    Bench bench{real, pageable_staged, MiB};
    bench.mover->follow(nullptr);
    bench.mover->prepare();
    const auto pinned = bench.mover->allocate_pinned(MiB);
    int staged = 0;
    for (int i = 0; i < 12; ++i) {
      bench.backend->before_copy = [] { std::this_thread::sleep_for(100ms); };
      staged += bench.upload().choice.strategy == pageable_staged;
      bench.backend->before_copy = [] {};
      bench.mover->move(Direction::h2d, CopyBlock{pinned->data(), {bench.device.get()}, MiB},
                        bench.stream.get());
    }
    CHECK(staged < 12);
  }
}

TEST_CASE("a ring that was in use when the pin budget shrank is given up afterwards") {
  for (const auto& backend : backends_under_test()) {
    const DeviceScope scope{*backend};
    EnginePool pool{*backend, HugePages::by_advice};
    pool.limit({});
    {
      const std::array held{pool.acquire({}), pool.acquire({})};
      REQUIRE(held[1].lease.engine());
      pool.limit({.pin_budget = 64 * MiB});
    }
    CHECK(pool.acquire({}).refusal == Fallback::none);
  }
}

TEST_CASE("a copy waits its turn behind another in its stream, but not for ever") {
  for (const auto& backend : backends_under_test()) {
    const DeviceScope scope{*backend};
    EnginePool pool{*backend, HugePages::by_advice};
    pool.limit({});
    const EnginePool::Claim claim{.blocking_in = EnginePool::Lane{7, Direction::h2d}};
    {
      const std::array both_rings{pool.acquire({}), pool.acquire({})};
      REQUIRE(both_rings[1].lease.engine());
    }
    const auto first = pool.acquire(claim);
    const auto start = SteadyClock::now();
    const auto second = pool.acquire(claim);
    CHECK(SteadyClock::now() - start >= 50ms);
    CHECK(second.lease.engine());
    CHECK(second.lease.engine() != first.lease.engine());
  }
}

TEST_CASE("an upload behind the tail of another moves its own bytes, and sees what the stream wrote") {
  for (const auto& backend : backends_under_test()) {
    const DeviceScope scope{*backend};
    const StreamOwner owner = backend->make_stream(false);
    const Stream stream{owner.get()};
    StagingEngine engine{*backend, 4 * MiB, 3, {.stays_awake_in_bursts = true}};
    constexpr Bytes size = 3 * MiB;
    constexpr Bytes count = 24;
    const DeviceMemory device = backend->allocate_device(count * size);
    const Choice choice{pageable_staged, 3, 64 * KiB};
    auto data = noise(count * size, 1);
    for (Bytes at = 0; at < data.size(); at += size) {
      const HostSide host{CopyBlock{&data[at], {}, size}};
      if (at / size % 3 == 2) backend->call(stream, [&data, at] { std::memset(&data[at], 5, size); });
      if (!engine.has_tail() ||
          !engine.upload_behind_tail(stream, host, DevicePlace{device.get(), at}, choice)) {
        backend->finish(stream, Wait::spin);
        engine.upload(stream, host, DevicePlace{device.get(), at}, choice);
      }
      if (!engine.leave_tail()) backend->finish(stream, Wait::spin);
    }
    std::vector<std::byte> back(data.size());
    backend->copy_plainly(stream, Direction::d2h, {back.data(), {device.get()}, back.size()});
    CHECK(std::memcmp(back.data(), data.data(), data.size()) == 0);
  }
}

TEST_CASE("small downloads go through a pinned slot where that was measured to be quicker") {
  for (const auto& real : backends_under_test()) {
    Bench bench{real, pageable_staged, 4 * KiB};
    bench.upload();
    const auto served = favouring(real->device(), pageable_staged);
    served->profile.series.push_back(
        line({.strategy = pair_named("pageable/bounce"), .direction = Direction::d2h}, 0.5us, 1ms));
    bench.mover->follow(served);
    std::vector<std::byte> back(bench.data.size());
    const auto download = [&] {
      return bench.mover
          ->move(Direction::d2h, CopyBlock{back.data(), {bench.device.get()}, back.size()},
                 bench.stream.get())
          .choice.strategy;
    };
    CHECK(download() == pageable_copy);  // The slot has yet to pay for itself.
    bench.mover->prepare();
    back.assign(back.size(), {});
    CHECK(download() == pair_named("pageable/bounce"));
    CHECK((back == bench.data));
    CHECK(bench.upload().choice.strategy == pageable_copy);
  }
}

TEST_CASE("an outcome names what ran, which is what the planner advises for the same request") {
  constexpr Strategy bounce = pair_named("pageable/bounce");
  for (const auto& real : backends_under_test()) {
    for (const Bytes size : {Bytes{4000}, 60 * KiB, 3 * MiB, 9 * MiB + 1}) {
      for (const Direction direction : both_directions) {
        Bench bench{real, pageable_staged, size};
        const auto served = favouring(real->device(), pageable_staged);
        served->profile.series.push_back(line({.strategy = bounce, .direction = Direction::d2h}, 0.5us, 1ms));
        bench.mover->follow(served);
        bench.mover->prepare();
        std::atomic<Bytes> copies = 0;
        std::atomic<Bytes> plain_copies = 0;
        bench.backend->before_copy = [&] { ++copies; };
        bench.backend->before_plain_copy = [&] { ++plain_copies; };

        const CopyOutcome outcome = bench.mover->move(direction, bench.block(), bench.stream.get());
        const Choice advised =
            Advisor{served, bench.mover->request_for(direction, Memory::pageable)}.plan(size).best.choice;
        CAPTURE(size);
        CHECK(outcome.choice == advised);
        CHECK(outcome.fallback == Fallback::none);
        const Strategy expected = size > MiB                    ? pageable_staged
                                  : direction == Direction::d2h ? bounce
                                                                : pageable_copy;
        CHECK(outcome.choice.strategy == expected);
        CHECK(plain_copies == (expected == pageable_copy ? 1 : 0));
        // The engine may send neighbouring chunks in one copy.
        const Bytes most = expected == pageable_staged ? divide_up(size, outcome.choice.chunk_bytes) : 1;
        if (expected != pageable_copy) CHECK((copies >= 1 && copies <= most));
      }
    }
  }
}

TEST_CASE("in a burst the planner takes every thread and demoting stores, and the mover is told so") {
  const Device device = backends_under_test().front()->device();
  const auto served = favouring(device, pageable_staged);
  for (Series& series : served->profile.series) series.key.threads *= 3;
  const CopyPlanner planner{served, device, 4, true};
  const CopyPlan plan = planner.for_block(Direction::h2d, 8 * MiB, false);
  CHECK(plan.best == Choice{pageable_staged, 3, 64 * KiB});
  CHECK(plan.in_burst == Choice{pageable_staged, 4, 64 * KiB, Routine::demoting});
  PlanRequest request = planner.request_for(Direction::h2d, Memory::pageable);
  request.burst = true;
  CHECK(Advisor{served, request}.plan(8 * MiB).best.choice == plan.in_burst);
}

TEST_SUITE_END();

}  // namespace copyplan::test
