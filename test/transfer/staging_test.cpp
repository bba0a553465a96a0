#include <doctest/doctest.h>

#include <cstring>
#include <fstream>

#include "base/error.hpp"
#include "test/transfer/backends.hpp"
#include "transfer/host/pages.hpp"
#include "transfer/strategies/strategies.hpp"

namespace copyplan::test {

TEST_CASE("each copy routine is exact at every alignment") {
  const auto source = noise(40 * KiB, 3);
  for (const Routine routine : {Routine::memcpy, Routine::streaming, Routine::demoting}) {
    for (const Bytes size : {0, 1, 255, 319, 320, 4096, 16384, 16384 + 63, 33000}) {
      for (Bytes skew = 0; skew < 64; skew += 7) {
        std::vector<std::byte> target(source.size());
        auto expected = target;
        std::memcpy(&expected[64 + skew], &source[skew / 2], size);
        function_of(routine)(&target[64 + skew], &source[skew / 2], size);
        drain_streaming_stores();
        CHECK(std::memcmp(target.data(), expected.data(), target.size()) == 0);
      }
    }
  }
}

TEST_CASE("any stretch of a list of pieces is gathered exactly") {
  auto source = noise(4 * KiB, 6);
  std::vector<CopyPiece> pieces;
  std::vector<Bytes> starts{0};
  std::vector<std::byte> whole;
  for (const Bytes size : {256, 1, 700, 63, 320, 5}) {
    pieces.push_back({&source[source.size() - 2 * starts.back() - size], 0, size});
    starts.push_back(starts.back() + size);
    whole.insert(whole.end(), pieces.back().host, pieces.back().host + size);
  }
  const std::vector<Bytes> cuts{0, 1, 255, 256, 257, 300, 900, 957, 1340, 1344, 1345};
  for (const Routine routine : {Routine::memcpy, Routine::streaming, Routine::demoting}) {
    for (auto from = cuts.begin(); from != cuts.end(); ++from) {
      for (auto to = from + 1; to != cuts.end(); ++to) {
        std::vector<std::byte> slot(whole.size() + 2);
        auto expected = slot;
        std::memcpy(&expected[1], &whole[*from], *to - *from);
        HostSide{pieces, starts}.exchange(Direction::h2d, *from, {&slot[1], *to - *from}, routine);
        CHECK(std::memcmp(slot.data(), expected.data(), slot.size()) == 0);
      }
    }
  }
}

TEST_CASE("touching pages keeps what they hold") {
  auto memory = noise(64 * KiB, 8);
  touch(memory);
  CHECK(std::memcmp(memory.data(), noise(64 * KiB, 8).data(), memory.size()) == 0);
}

TEST_CASE("pages that are moved in leave the mapping, and the bytes that it had, as they were") {
  const auto mappings_in = [](std::span<const std::byte> range) {
    const auto start = reinterpret_cast<std::uintptr_t>(range.data());
    int count = 0;
    std::ifstream file{"/proc/self/maps"};
    for (std::string line; std::getline(file, line);) {
      count += std::stoull(line, nullptr, 16) < start + range.size() &&
               std::stoull(line.substr(line.find('-') + 1), nullptr, 16) > start;
    }
    return count;
  };
  const Mapping mapping = Mapping::anonymous(24 * MiB);
  const std::span memory{mapping.data() + 100, 23 * MiB};
  memory[5 * MiB] = std::byte{7};
  std::vector<std::span<std::byte>> own_parts;
  {
    FreshPages fresh{memory, HugePages::by_moving};
    for (const auto part : fresh.parts()) {
      touch(part);
      if (part.data() < memory.data() || part.data() > &memory.back()) own_parts.push_back(part);
    }
    fresh.install();
  }
  for (const auto part : own_parts) CHECK(mappings_in(part) == 0);
  CHECK(mappings_in(memory) == 1);
  CHECK(looks_untouched(memory) == own_parts.empty());
  CHECK(memory[5 * MiB] == std::byte{7});
  CHECK(static_cast<Bytes>(std::ranges::count(memory, std::byte{})) == memory.size() - 1);
}

TEST_CASE("the ring shrinks to the pin budget, and vanishes below a useful size") {
  CHECK(ring_bytes_within(std::nullopt) == default_ring_bytes);
  CHECK(ring_bytes_within(20 * MiB) == 4 * MiB);
  CHECK(ring_bytes_within(4 * min_ring_bytes - 1) == 0);
  CHECK(ring_bytes_within(0) == 0);
}

TEST_CASE("a download into untouched pages leaves their neighbours alone" * doctest::test_suite("device")) {
  HugePages way{};
  SUBCASE("by advice") { way = HugePages::by_advice; }
  SUBCASE("by moving") { way = HugePages::by_moving; }
  for (const auto& backend : backends_under_test()) {
    const DeviceScope scope{*backend};
    const StreamOwner stream = backend->make_stream(false);
    StagingEngine engine{*backend, MiB, 3, {way}};
    auto data = noise(9 * MiB + 5, 4);
    const DeviceMemory device = backend->allocate_device(data.size());
    backend->copy_plainly({stream.get()}, Direction::h2d, {data.data(), {device.get()}, data.size()});

    const Mapping fresh = Mapping::anonymous(data.size() + 200);
    std::byte* const target = fresh.data() + 100;
    target[-1] = target[data.size()] = std::byte{42};
    REQUIRE(looks_untouched({target, data.size()}));
    run_strategy({*backend, {stream.get()}, Direction::d2h, {pageable_staged, 3, 64 * KiB}, &engine},
                 CopyBlock{target, {device.get()}, data.size()});
    CHECK(std::memcmp(target, data.data(), data.size()) == 0);
    CHECK(target[-1] == std::byte{42});
    CHECK(target[data.size()] == std::byte{42});
    CHECK_FALSE(looks_untouched({target, data.size()}));
  }
}

TEST_CASE("a source that fails on any thread ends the transfer with its error" *
          doctest::test_suite("device")) {
  struct Failing final : ChunkSource {
    Bytes size() const override { return 6 * MiB; }
    void exchange(Direction /*direction*/, Bytes offset, std::span<std::byte> /*slot*/,
                  Routine /*routine*/) const override {
      if (offset == 3 * MiB) throw Exception{Failure::failed, "the file has shrunk"};
    }
  };
  for (const auto& backend : backends_under_test()) {
    const DeviceScope scope{*backend};
    const StreamOwner stream = backend->make_stream(false);
    StagingEngine engine{*backend, MiB, 4};
    const DeviceMemory device = backend->allocate_device(6 * MiB);
    const Choice choice{pageable_staged, 4, 32 * KiB};
    CHECK_THROWS_WITH(engine.upload({stream.get()}, Failing{}, DevicePlace{device.get()}, choice),
                      "the file has shrunk");
    CHECK_THROWS_WITH(engine.download({stream.get()}, Failing{}, DevicePlace{device.get()}, choice),
                      "the file has shrunk");
  }
}

TEST_CASE("a copy that fails midway leaves the engine fit for the next" * doctest::test_suite("device")) {
  for (const auto& real : backends_under_test()) {
    FaultyBackend backend{real};
    const StreamOwner stream = backend.make_stream(false);
    StagingEngine engine{backend, MiB, 4};
    auto data = noise(6 * MiB, 5);
    std::vector<std::byte> back(data.size());
    const DeviceMemory device = backend.allocate_device(data.size());

    for (const Direction direction : {Direction::h2d, Direction::d2h}) {
      const Route route{backend, {stream.get()}, direction, {pageable_staged, 4, 32 * KiB}, &engine};
      const CopyBlock block{
          direction == Direction::h2d ? data.data() : back.data(), {device.get()}, data.size()};
      backend.before_copy = [copies = 0]() mutable {
        if (++copies == 5) throw Exception{Failure::failed, "the link broke"};
      };
      CHECK_THROWS_WITH(run_strategy(route, block), "the link broke");
      run_strategy(route, block);
    }
    CHECK(std::memcmp(back.data(), data.data(), data.size()) == 0);
  }
}

}  // namespace copyplan::test
