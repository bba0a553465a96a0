#include "probes/timing/harness.hpp"

#include <doctest/doctest.h>

#include <algorithm>

#include "probes/sweep/probe_plan.hpp"
#include "test/transfer/backends.hpp"
#include "transfer/host/allocation.hpp"

namespace copyplan::test {
namespace {

bool gets_new_pages(Harness& harness, Bytes size) {
  harness.source(Memory::any, Direction::h2d, size);
  const auto buffer = allocate_pageable(size);
  return looks_untouched({buffer->data(), size});
}

}  // namespace

TEST_CASE("an allocation is timed with no small pinned buffer of the probe's alive") {
  constexpr Strategy bounce = pair_named("pageable/bounce");
  for (const auto& real : backends_under_test()) {
    const auto backend = std::make_shared<FaultyBackend>(real);
    Harness harness{backend, {.policy = {.max_threads = 1}}, MiB};
    const std::byte* slot = nullptr;
    backend->see_copy = [&](const CopyBlock& block) { slot = block.host; };
    harness.transfer({{bounce}, Direction::d2h, {4 * KiB}}, harness.pooled(Allocation::pageable, 4 * KiB),
                     false);
    REQUIRE(backend->pinned_range_of(slot).pinned());
    harness.source(Memory::any, Direction::h2d, 4 * KiB);
    CHECK_FALSE(backend->pinned_range_of(slot).pinned());
  }
}

TEST_CASE("a prepared buffer has its pages, so that every allocation is charged for them") {
  // Above 32 MiB, glibc's malloc always maps new pages.
  constexpr Bytes size = 40 * MiB;
  Harness harness{backends_under_test().front(), {.policy = {.max_threads = 1}}, MiB};
  int prepared = 0;
  for (const CatalogueEntry& entry : catalogue()) {
    const Strategy strategy = entry.strategy;
    if (!entry.exists_on(harness.backend().device().api) || harness.backend().lacks(strategy)) continue;
    for (const Memory memory : {Memory::any, Memory::fresh}) {
      if (memory == Memory::fresh && strategy.allocation != Allocation::registered) continue;
      INFO(entry.name, " from ", name_of(memory), " memory");
      BufferMemory held = harness.source(memory, Direction::d2h, size);
      harness.prepare(held, {strategy}, Direction::d2h, size);
      CHECK_FALSE(looks_untouched({held.data, size}));
      held.release();
      ++prepared;
    }
  }
  CHECK(prepared >= 10);
}

TEST_CASE("whether an allocation gets new pages depends on its size, not on earlier ones") {
  constexpr Bytes size = 40 * MiB;
  Harness harness{backends_under_test().front(), {.policy = {.max_threads = 1}}, MiB};
  // Pieces this small come from the heap. The last one keeps the others' room from being given back.
  constexpr Bytes piece = 64 * KiB;
  std::vector<std::vector<std::byte>> pieces(2 * size / piece, std::vector<std::byte>(piece));
  pieces.erase(pieces.begin(), pieces.end() - 1);

  CHECK(gets_new_pages(harness, size));
  CHECK_FALSE(gets_new_pages(harness, size / 2));
}

TEST_CASE("the probe measures malloc just below and just above the size where it turns to new pages") {
  Harness harness{backends_under_test().front(), {.policy = {.max_threads = 1}}, 64 * MiB};
  const EffortSettings settings = settings_of(Effort::quick);
  const Policy policy;
  const auto experiments = ProbePlan{harness, settings, policy}.experiments();
  for (const SeriesKey& key :
       {SeriesKey{.term = Term::allocate, .strategy = pageable_copy},
        SeriesKey{.term = Term::allocate, .strategy = registered_copy, .memory = Memory::any}}) {
    const auto allocating = std::find_if(experiments.begin(), experiments.end(),
                                         [&](const Experiment& one) { return one.key == key; });
    REQUIRE(allocating != experiments.end());
    const std::vector<Bytes>& sizes = allocating->sizes;
    const auto above = std::find_if(sizes.begin() + 1, sizes.end(), [&](Bytes size) {
      return size > 16 * MiB && gets_new_pages(harness, size);
    });
    REQUIRE(above != sizes.end());
    CHECK(*above - *(above - 1) < *above / 100);
  }
}

TEST_CASE("warming a buffer keeps its bytes, and the copy still checks out") {
  Harness harness{backends_under_test().front(), {.policy = {.max_threads = 1}}, MiB};
  for (const Direction direction : both_directions) {
    auto data = noise(100'001, 1);
    const TimedTransfer copy{.choice = {pageable_copy},
                             .direction = direction,
                             .shape = {data.size()},
                             .cpu_passes = 1.5,
                             .warm = true};
    CHECK_NOTHROW(harness.transfer(copy, data.data(), true));
    if (direction == Direction::h2d) CHECK((data == noise(data.size(), 1)));
  }
}

TEST_CASE("a failure ends the job only if the driver no longer works, and is then named") {
  const auto backend = std::make_shared<FaultyBackend>(backends_under_test().front());
  Harness harness{backend, {.policy = {.max_threads = 1}}, MiB};
  CHECK_NOTHROW(harness.require_alive_after(pinned_copy, "no memory"));
  backend->before_finish = [] { throw Exception{Failure::failed, "a later call"}; };
  CHECK_THROWS_WITH(harness.require_alive_after(pinned_copy, "a bad address"),
                    doctest::Contains("pinned/copy left the driver unusable (a bad address)"));
  backend->before_finish = [] {};
}

}  // namespace copyplan::test
