// Every strategy of the catalogue, on every device present, against a copy made by memcpy. All of both
// buffers is compared, so a byte written into a gap or beyond an end fails too.
#include <doctest/doctest.h>

#include <array>
#include <cstring>
#include <numeric>
#include <random>

#include "test/transfer/backends.hpp"
#include "transfer/host/allocation.hpp"
#include "transfer/host/pages.hpp"
#include "transfer/strategies/strategies.hpp"

namespace copyplan::test {
namespace {

constexpr Bytes guard = 64;

// Offsets on both sides, and how to make a payload of them.
struct Arrangement {
  std::string name;
  std::vector<CopyPiece> parts;  // With `host` as an offset from null.
  std::optional<CopyRows> rows;
  bool listed = false;
};

std::byte* offset_as_pointer(Bytes offset) { return reinterpret_cast<std::byte*>(offset); }
Bytes host_offset(const CopyPiece& part) { return reinterpret_cast<Bytes>(part.host); }

Arrangement block_of(Bytes size, Bytes host_skew, Bytes device_skew) {
  return {std::to_string(size) + " bytes",
          {{offset_as_pointer(guard + host_skew), guard + device_skew, size}}};
}

Arrangement rows_of(Bytes width, Bytes count, Bytes host_gap, Bytes device_gap, Bytes skew) {
  Arrangement made{std::to_string(count) + " rows of " + std::to_string(width)};
  made.rows = CopyRows{nullptr, width + host_gap, {nullptr, guard + skew}, width + device_gap, width, count};
  for (Bytes row = 0; row < count; ++row) {
    made.parts.push_back({offset_as_pointer(guard + skew + row * (width + host_gap)),
                          guard + skew + row * (width + device_gap), width});
  }
  return made;
}

Arrangement pieces_up_to(Bytes longest, Bytes count, Bytes unit) {
  Arrangement made{std::to_string(count) + " pieces of up to " + std::to_string(longest), {}, {}, true};
  std::mt19937_64 random{longest + count};
  const auto up_to = [&](Bytes most) { return random() % (most / unit + 1) * unit; };
  Bytes end = guard;
  for (Bytes i = 0; i < count; ++i) {
    made.parts.push_back({offset_as_pointer(end), 0, up_to(longest)});
    end += made.parts.back().size + up_to(40);
  }
  std::shuffle(made.parts.begin(), made.parts.end(), random);
  end = guard;
  for (CopyPiece& part : made.parts) {
    part.device_offset = end;
    end += part.size + up_to(40);
  }
  return made;
}

std::vector<Arrangement> arrangements_for(const CatalogueEntry& entry) {
  if (entry.role == Role::contiguous) {
    return {block_of(1, 0, 0),       block_of(3, 1, 2),         block_of(63, 7, 0),
            block_of(4 * KiB, 0, 0), block_of(4097, 33, 5),     block_of(65521, 1, 1),
            block_of(MiB, 0, 0),     block_of(MiB + 1, 63, 17), block_of(5 * MiB + 12345, 9, 3)};
  }
  std::vector all{
      rows_of(1, 7, 2, 0, 1),     rows_of(3, 1000, 2, 4, 3),   rows_of(4, 999, 4, 0, 4),
      rows_of(12, 777, 4, 20, 0), rows_of(16, 512, 16, 16, 0), rows_of(29, 300, 0, 3, 2),
      rows_of(50, 300, 1, 0, 0),  rows_of(4099, 70, 13, 0, 5), rows_of(300 * KiB + 1, 5, 1, 7, 1)};
  if (entry.role == Role::scattered) {
    all.insert(all.end(), {pieces_up_to(9, 100, 1), pieces_up_to(512, 300, 16), pieces_up_to(768, 1000, 64),
                           pieces_up_to(301, 3000, 1), pieces_up_to(100 * KiB, 40, 1)});
  }
  // More than the scratch memory and the table hold at once.
  if (entry.strategy == Strategy{Allocation::pageable, Transfer::packed} ||
      entry.strategy == Strategy{Allocation::pinned, Transfer::kernel}) {
    all.insert(all.end(), {pieces_up_to(24, 40'000, 4), rows_of(9 * MiB + 4, 4, 4, 8, 0)});
  }
  return all;
}

// Host memory of one allocation, holding `content`.
struct HostMemory {
  HostMemory(Backend& backend, Allocation allocation, const std::vector<std::byte>& content) {
    const bool ordinary = allocation == Allocation::pageable || allocation == Allocation::registered;
    memory = ordinary ? allocate_pageable(content.size()) : backend.allocate_host(allocation, content.size());
    std::memcpy(memory->data(), content.data(), content.size());
    if (allocation == Allocation::registered)
      registration = backend.register_host(memory->data(), content.size());
  }
  std::unique_ptr<HostBuffer> memory;
  std::unique_ptr<HostBuffer> registration;
};

void check_arrangement(const Route& route, const Arrangement& arrangement) {
  Bytes size = 0;
  for (const CopyPiece& part : arrangement.parts) {
    size = std::max({size, host_offset(part) + part.size + guard, part.device_offset + part.size + guard});
  }
  static const auto supply = noise(37 * MiB, 1);
  std::vector<std::byte> on_host{supply.begin(), supply.begin() + static_cast<long>(size)};
  std::vector<std::byte> on_device{supply.end() - static_cast<long>(size), supply.end()};
  const HostMemory host{route.backend, route.choice.strategy.allocation, on_host};
  const DeviceMemory device = route.backend.allocate_device(size);
  route.backend.copy_plainly(route.stream, Direction::h2d, {on_device.data(), {device.get()}, size});
  route.backend.finish(route.stream, Wait::spin);

  std::vector<CopyPiece> parts = arrangement.parts;
  for (CopyPiece& part : parts) {
    std::byte* const here = &on_host[host_offset(part)];
    std::byte* const there = &on_device[part.device_offset];
    route.direction == Direction::h2d ? std::memcpy(there, here, part.size)
                                      : std::memcpy(here, there, part.size);
    part.host = host.memory->data() + host_offset(part);
  }
  Payload payload = CopyBlock{parts[0].host, {device.get(), parts[0].device_offset}, parts[0].size};
  if (arrangement.listed) payload = CopyPieces{device.get(), parts};
  if (auto rows = arrangement.rows) {
    rows->host = parts[0].host;
    rows->device.memory = device.get();
    payload = *rows;
  }
  run_strategy(route, payload);

  INFO(arrangement.name);
  CHECK(std::memcmp(host.memory->data(), on_host.data(), size) == 0);
  route.backend.copy_plainly(route.stream, Direction::d2h, {on_host.data(), {device.get()}, size});
  CHECK(std::memcmp(on_host.data(), on_device.data(), size) == 0);
}

std::vector<Choice> settings_of(Strategy strategy) {
  if (!uses_staging(strategy))
    return {{.strategy = strategy, .wait = strategy == pinned_copy ? Wait::block : Wait::spin}};
  return {{strategy, 1, 64 * KiB, Routine::memcpy},
          {strategy, 1, 64 * KiB, Routine::streaming},
          {strategy, 4, 20'000, Routine::streaming}};
}

void check_in_place(ProbeBackend& backend, Stream stream, Strategy strategy, Bytes size) {
  const DeviceMemory total = backend.allocate_device(4);
  std::uint32_t sum = 0;
  const CopyBlock word{reinterpret_cast<std::byte*>(&sum), {total.get()}, 4};
  const auto own = allocate_huge_pages(-1, size, 1);
  std::byte* const given = !traits(strategy).own_buffer ? own->data() : nullptr;

  auto buffer = backend.share(strategy, Direction::h2d, given, size);
  // Twice, since a driver that caches the buffer must notice the second filling.
  for (const std::uint64_t seed : {1, 2}) {
    const auto data = noise(size, seed);
    std::memcpy(buffer->data(), data.data(), size);
    sum = 0;
    backend.copy_plainly(stream, Direction::h2d, word);
    backend.consume(stream, buffer->lend(stream), size, total.get());
    buffer->reclaim(stream);
    backend.copy_plainly(stream, Direction::d2h, word);
    CHECK(sum == std::accumulate(data.begin(), data.end(), 0U, [](unsigned all, std::byte one) {
            return all + static_cast<unsigned>(one);
          }));
  }

  buffer.reset();
  buffer = backend.share(strategy, Direction::d2h, given, size);
  for (const std::uint8_t value : {std::uint8_t{7}, std::uint8_t{200}}) {
    backend.produce(stream, buffer->lend(stream), size, value);
    buffer->reclaim(stream);
    CHECK(static_cast<Bytes>(std::count(buffer->data(), buffer->data() + size, std::byte{value})) == size);
  }
}

}  // namespace

TEST_CASE("every strategy moves exactly its bytes" * doctest::test_suite("device")) {
  for (const auto& backend : backends_under_test()) {
    const DeviceScope scope{*backend};
    const StreamOwner stream = backend->make_stream(false);
    // Small, so that it wraps many times.
    StagingEngine engine{*backend, MiB, 4};
    const auto slot =
        backend->allocate_host(Allocation::pinned, traits(pair_named("pageable/bounce")).slot_bytes);
    for (const CatalogueEntry& entry : catalogue()) {
      if (!entry.exists_on(backend->device().api) || backend->lacks(entry.strategy)) continue;
      INFO(backend->device().name, ", ", entry.name);
      if (entry.role == Role::in_place) {
        for (const Bytes size : {Bytes{1}, Bytes{4099}, MiB + 7})
          check_in_place(*backend, {stream.get()}, entry.strategy, size);
        continue;
      }
      for (const Direction direction : {Direction::h2d, Direction::d2h}) {
        if (!entry.goes(direction)) continue;
        INFO(name_of(direction));
        for (const Arrangement& arrangement : arrangements_for(entry)) {
          for (const Choice& choice : settings_of(entry.strategy)) {
            check_arrangement(
                {*backend, {stream.get()}, direction, choice, &engine, {slot->data(), slot->size()}},
                arrangement);
          }
        }
      }
    }
  }
}

TEST_CASE("a bounce waits once for each slotful, and refuses what it cannot do" *
          doctest::test_suite("device")) {
  FaultyBackend backend{backends_under_test().front()};
  const DeviceScope scope{backend};
  const StreamOwner stream = backend.make_stream(false);
  const auto slot =
      backend.allocate_host(Allocation::pinned, traits(pair_named("pageable/bounce")).slot_bytes);
  std::vector<std::byte> host(3 * traits(pair_named("pageable/bounce")).slot_bytes);
  const DeviceMemory device = backend.allocate_device(host.size());
  Route route{backend,        {stream.get()},
              Direction::d2h, {pair_named("pageable/bounce")},
              nullptr,        {slot->data(), slot->size()}};
  const auto bounce = [&](Bytes size) {
    return run_strategy(route, CopyBlock{host.data(), {device.get()}, size});
  };

  Bytes waits = 0;
  backend.before_finish = [&] { ++waits; };
  for (const Bytes size : {Bytes{1}, traits(pair_named("pageable/bounce")).slot_bytes,
                           traits(pair_named("pageable/bounce")).slot_bytes + 1,
                           3 * traits(pair_named("pageable/bounce")).slot_bytes}) {
    waits = 0;
    CHECK(bounce(size));
    CHECK(waits == divide_up(size, traits(pair_named("pageable/bounce")).slot_bytes));
  }
  backend.before_finish = [] {};

  route.direction = Direction::h2d;
  CHECK_THROWS_WITH(bounce(1), doctest::Contains("downloads only"));
  route.direction = Direction::d2h;
  route.slot = {};
  CHECK_THROWS_WITH(bounce(1), doctest::Contains("no pinned slot"));
}

TEST_CASE("a list of pieces that comes again moves what it holds now" * doctest::test_suite("device")) {
  constexpr Bytes width = 48;
  constexpr Bytes size = 500 * width;
  for (const auto& backend : backends_under_test()) {
    const DeviceScope scope{*backend};
    const StreamOwner stream = backend->make_stream(false);
    StagingEngine engine{*backend, MiB, 1};
    const Choice packed{{Allocation::pageable, Transfer::packed}, 1, 64 * KiB};
    const std::array buffers{backend->allocate_device(size), backend->allocate_device(size)};
    std::uint64_t seed = 0;
    // Each kind of list thrice, since CUDA's back end launches the second and third in ways of their own.
    for (const auto& [buffer, count] : {std::pair{0, 300}, {0, 500}, {1, 500}, {1, 7}, {0, 300}}) {
      for (int again = 0; again < 3; ++again) {
        auto data = noise(size, ++seed);
        auto expected = noise(size, ++seed);
        void* const device = buffers.at(buffer).get();
        backend->copy_plainly({stream.get()}, Direction::h2d, {expected.data(), {device}, size});
        std::vector<CopyPiece> list;
        for (Bytes at = 0; at < count * width; at += width) {
          list.push_back({&data[at], size - width - at, width});
          std::memcpy(&expected[list.back().device_offset], &data[at], width);
        }
        run_strategy({*backend, {stream.get()}, Direction::h2d, packed, &engine}, CopyPieces{device, list});
        backend->copy_plainly({stream.get()}, Direction::d2h, {data.data(), {device}, size});
        CHECK(std::memcmp(data.data(), expected.data(), size) == 0);
      }
    }
  }
}

TEST_CASE("pinned memory is recognised to the byte, and only while it is pinned" *
          doctest::test_suite("device")) {
  for (const auto& backend : backends_under_test()) {
    const DeviceScope scope{*backend};
    std::vector<std::byte> memory(MiB);
    std::byte* const part = memory.data() + 100'001;
    auto registration = backend->register_host(part, 300'000);
    CHECK(backend->pinned_range_of(part + 5).holds(part, 300'000));
    CHECK_FALSE(backend->pinned_range_of(part + 5).holds(part, 400'000));
    CHECK_FALSE(backend->pinned_range_of(memory.data()).pinned());
    CHECK_THROWS(backend->register_host(part + 1000, 400'000));
    registration.reset();
    CHECK_FALSE(backend->pinned_range_of(part).pinned());

    for (const Allocator allocator : {Allocator::driver, Allocator::huge_pages}) {
      const auto pinned = allocate_pinned(*backend, allocator, 9 * MiB + 1, 2);
      CHECK(backend->pinned_range_of(pinned->data() + MiB).holds(pinned->data(), 9 * MiB + 1));
    }
  }
}

}  // namespace copyplan::test
