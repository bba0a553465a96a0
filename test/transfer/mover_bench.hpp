#pragma once

#include <doctest/doctest.h>

#include <cstring>

#include "test/transfer/backends.hpp"
#include "transfer/mover/mover.hpp"

namespace copyplan::test {

using namespace std::chrono_literals;

inline Series line(const SeriesKey& key, Seconds fixed, Seconds per_mebibyte) {
  Series series{key};
  for (const Bytes size : {Bytes{1}, GiB}) {
    const Seconds time = fixed + per_mebibyte * (static_cast<double>(size) / MiB);
    series.curve.insert({size, {time, time, time, time}, 9, uses_staging(key.strategy) ? 64 * KiB : 0});
  }
  return series;
}

// A plain copy takes 10 ms a MiB, and `winner` 1 ms more than nothing. The ring costs 100 ms to set up.
inline std::shared_ptr<ServedProfile> favouring(const Device& device, Strategy winner) {
  auto served = std::make_shared<ServedProfile>(ServedProfile{{.device = device, .ring_bytes = 32 * MiB}});
  auto& series = served->profile.series;
  const int threads = uses_staging(winner) ? 1 : 0;
  for (const Direction direction : {Direction::h2d, Direction::d2h}) {
    series.push_back(line({.strategy = pageable_copy, .direction = direction}, 1us, 10ms));
    series.push_back(line({.strategy = winner, .direction = direction, .threads = threads}, 1ms, 1ns));
  }
  series.push_back(line({.term = Term::warmup, .strategy = pageable_staged, .threads = 1}, 100ms, 0ms));
  series.push_back(line({.term = Term::allocate, .strategy = registered_copy}, 1us, 1ns));
  series.push_back(line({.term = Term::release, .strategy = registered_copy}, 1us, 1ns));
  return served;
}

struct Bench {
  explicit Bench(const std::shared_ptr<ProbeBackend>& real, Strategy winner, Bytes size = 4 * MiB)
      : backend{std::make_shared<FaultyBackend>(real)},
        mover{std::make_unique<DeviceMover>(backend)},
        stream{backend->make_stream(false)},
        device{backend->allocate_device(size)},
        data{noise(size, 6)} {
    mover->follow(favouring(real->device(), winner));
  }

  CopyBlock block() { return {data.data(), {device.get()}, data.size()}; }

  // Uploads new data, and checks that it arrived.
  CopyOutcome upload() {
    data.front() = ~data.front();
    data.back() = ~data.back();
    const CopyOutcome outcome = mover->move(Direction::h2d, block(), stream.get());
    CHECK(arrived());
    return outcome;
  }

  bool arrived() {
    std::vector<std::byte> back(data.size());
    backend->copy_plainly({stream.get()}, Direction::d2h, {back.data(), {device.get()}, back.size()});
    return std::memcmp(back.data(), data.data(), data.size()) == 0;
  }

  std::shared_ptr<FaultyBackend> backend;
  std::unique_ptr<DeviceMover> mover;
  StreamOwner stream;
  DeviceMemory device;
  std::vector<std::byte> data;
};

}  // namespace copyplan::test
