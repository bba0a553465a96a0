// Other work is put into the stream before each of the mover's own operations, as another thread's might be.
#include <doctest/doctest.h>

#include <algorithm>
#include <cstring>

#include "test/transfer/mover_bench.hpp"

namespace copyplan::test {
namespace {

constexpr std::array sizes_of_each_way{4 * MiB + 5, 16 * MiB, 16 * MiB + 1, 33 * MiB};

// Counts how often the two ends of the device memory belong to different uploads.
class TornUploads {
 public:
  TornUploads(Backend& real, Bench& bench, Stream stream) : bench_{bench} {
    bench.backend->before_copy = bench.backend->before_finish = [this, &real, stream] {
      std::array<std::byte, 2> ends{};
      real.copy_plainly(stream, Direction::d2h, {ends.data(), {bench_.device.get()}, 1});
      real.copy_plainly(stream, Direction::d2h, {&ends[1], {bench_.device.get(), bench_.data.size() - 1}, 1});
      count_ += ends[0] != ends[1] ? 1 : 0;
    };
  }
  TornUploads(const TornUploads&) = delete;
  TornUploads& operator=(const TornUploads&) = delete;
  ~TornUploads() {
    bench_.backend->before_copy = bench_.backend->before_finish = [] {};
  }

  int count() const { return count_; }

 private:
  Bench& bench_;
  int count_ = 0;
};

template <class Upload>
int torn_in(Backend& real, Bench& bench, Stream stream, Upload upload) {
  bench.data.front() = bench.data.back();
  real.copy_plainly(stream, Direction::h2d, bench.block());
  const TornUploads torn{real, bench, stream};
  for (int round = 0; round < 2; ++round) {
    bench.data.front() = bench.data.back() = ~bench.data.back();
    upload();
  }
  real.finish(stream, Wait::spin);
  CHECK(bench.arrived());
  return torn.count();
}

// Each has the first and the last byte of the device memory, which must be 4 MiB.
std::vector<ArrayLayout> awkward_arrays(const CopyBlock& block) {
  static constexpr std::array<std::uint8_t, 4> two_fields{1, 0, 0, 1};
  constexpr std::ptrdiff_t run = 64 << 10;
  const Axis halves{2, 32 * run, 32 * run};
  return {{block.host, block.device, run, {{2, 57 * run, 57 * run}, {4, 2 * run, 2 * run}}},
          {block.host, block.device, 4, {{2, 64 * run - 4, 64 * run - 4}}, two_fields},
          {block.host, block.device, run, {halves, {2, run, 16 * run}, {16, 2 * run, run}}}};
}

}  // namespace

TEST_SUITE_BEGIN("device");

TEST_CASE("no work in the stream sees half an upload, unless the access is exclusive") {
  for (const auto& real : backends_under_test()) {
    for (const Bytes size : sizes_of_each_way) {
      INFO(size, " bytes");
      Bench bench{real, pageable_staged, size};
      bench.mover->prepare();
      // In CUDA's default stream an upload may leave its tail.
      const Stream stream{real->device().api == Api::cuda ? nullptr : bench.stream.get()};
      const auto torn = [&](auto upload) {
        bench.mover->follow(favouring(real->device(), pageable_staged));
        return torn_in(*real, bench, stream, [&] { CHECK(upload().choice.strategy == pageable_staged); });
      };
      DeviceMover& mover = *bench.mover;
      const CopyBlock block = bench.block();
      CHECK(torn([&] { return mover.move(Direction::h2d, block, stream.handle); }) == 0);
      CHECK(torn([&] { return mover.start(Direction::h2d, block, stream.handle)->outcome(); }) == 0);
      CHECK(torn([&] {
              return mover.start(Direction::h2d, block, stream.handle, Access::exclusive)->outcome();
            }) > 0);
    }
  }
}

TEST_CASE("no work in the stream lands inside an array with uneven gaps on either side, or with a mask") {
  for (const auto& real : backends_under_test()) {
    Bench bench{real, pageable_staged, 4 * MiB};
    bench.mover->prepare();
    const Stream stream{bench.stream.get()};
    std::vector<std::byte> filling(bench.data.size());
    const auto fill = [&] {
      std::memset(filling.data(), static_cast<int>(filling[0]) + 1, filling.size());
      real->copy_plainly(stream, Direction::h2d, {filling.data(), {bench.device.get()}, filling.size()});
    };
    for (const ArrayLayout& array : awkward_arrays(bench.block())) {
      std::ranges::fill(bench.data, std::byte{200});
      CHECK(torn_in(*real, bench, stream,
                    [&] { bench.mover->move_array(Direction::h2d, array, stream.handle); }) == 0);

      bench.backend->before_copy = bench.backend->before_plain_copy = bench.backend->before_finish = fill;
      bench.mover->move_array(Direction::d2h, array, stream.handle);
      bench.backend->before_copy = bench.backend->before_plain_copy = bench.backend->before_finish = [] {};
      CHECK(bench.data.front() != std::byte{200});
      CHECK(bench.data.front() == bench.data.back());
    }
  }
}

TEST_CASE("rows that lie too far apart for the vendor's rectangle are not left to it") {
  for (const auto& real : backends_under_test()) {
    Bench bench{real, pageable_copy, 4 * MiB};
    bench.backend->longest_pitch = MiB;
    bench.backend->rectangles_move_nothing = true;
    const CopyBlock whole = bench.block();
    constexpr Bytes width = 100;
    for (const auto& [host_pitch, device_pitch] : {std::pair{width, 2 * MiB}, std::pair{2 * MiB, width}}) {
      const CopyRows rows{whole.host, host_pitch, whole.device, device_pitch, width, 2};
      const std::vector<std::byte> sent = noise(whole.size, host_pitch);
      std::ranges::copy(sent, whole.host);
      bench.mover->move(Direction::h2d, rows, bench.stream.get());
      std::fill_n(whole.host, width, std::byte{});
      std::fill_n(whole.host + host_pitch, width, std::byte{});
      bench.mover->move(Direction::d2h, rows, bench.stream.get());
      CHECK((bench.data == sent));
    }
  }
}

TEST_CASE("without kernels, an array goes in rectangles while its stream is held") {
  for (const auto& real : backends_under_test()) {
    Bench bench{real, pageable_staged, 4 * MiB};
    bench.backend->closed_to_kernels = true;
    const Stream stream{bench.stream.get()};
    const CopyBlock whole = bench.block();
    // Work is put into the stream after the first rectangle, and overwrites what is copied.
    const auto later = real->allocate_device(whole.size);
    std::vector<std::byte> zeros(whole.size);
    real->copy_plainly(stream, Direction::h2d, {zeros.data(), {later.get()}, zeros.size()});
    const ArrayLayout array = awkward_arrays(whole).front();
    for (const Direction direction : both_directions) {
      std::ranges::fill(bench.data, std::byte{1});
      real->copy_plainly(stream, Direction::h2d, whole);
      int rectangles = 0;
      bench.backend->before_rectangle = [&] {
        if (++rectangles == 2) real->copy_on_device(stream, whole.device, {later.get()}, whole.size);
      };
      CHECK(bench.mover->move_array(direction, array, stream.handle).fallback == Fallback::strategy_failed);
      CHECK(rectangles == 2);
      CHECK(std::ranges::count(bench.data, std::byte{1}) == std::ssize(bench.data));
      real->copy_plainly(stream, Direction::d2h, whole);
      CHECK((bench.data == zeros));
    }
  }
}

TEST_CASE("without kernels, an array has the bytes that it has with them") {
  constexpr Bytes size = 4 * MiB + 8;
  const std::array before{noise(size, 1), noise(size, 2)};
  const std::array<std::uint8_t, 5> fields{0, 1, 1, 0, 1};
  std::vector<std::uint8_t> long_field(size, 1);
  long_field.front() = 0;
  for (const auto& real : backends_under_test()) {
    Bench bench{real, pageable_staged, size};
    const Stream stream{bench.stream.get()};
    const CopyBlock whole = bench.block();
    const auto result = [&](const ArrayLayout& array, Direction direction, bool closed) {
      std::memcpy(whole.host, before[0].data(), size);
      real->copy_plainly(stream, Direction::h2d, whole);
      std::memcpy(whole.host, before[1].data(), size);
      bench.backend->closed_to_kernels = closed;
      bench.mover->move_array(direction, array, stream.handle, Access::exclusive);
      if (direction == Direction::h2d) real->copy_plainly(stream, Direction::d2h, whole);
      return std::string{reinterpret_cast<const char*>(whole.host), size};
    };
    const ArrayLayout records{
        whole.host + 7, whole.device + 400'000, 5, {{3, 1000, -150'000}, {40, 10, 15}}, fields};
    const ArrayLayout one_record{whole.host, whole.device, size, {}, long_field};
    for (const Direction direction : both_directions) {
      for (const ArrayLayout& array : {awkward_arrays(whole).front(), records})
        CHECK((result(array, direction, true) == result(array, direction, false)));
    }
    const std::string arrived = result(one_record, Direction::h2d, true);
    CHECK(static_cast<std::byte>(arrived[0]) == before[0][0]);
    CHECK(std::memcmp(&arrived[1], &before[1][1], size - 1) == 0);
  }
}

TEST_CASE("timing the plain call on a part of an upload shows nobody that part") {
  for (const auto& real : backends_under_test()) {
    Bench bench{real, pageable_staged, 33 * MiB};
    bench.mover->follow(nullptr);
    const Stream stream{bench.stream.get()};
    CHECK(torn_in(*real, bench, stream,
                  [&] { bench.mover->move(Direction::h2d, bench.block(), stream.handle); }) == 0);
  }
}

TEST_CASE("a copy that fits the ring is one copy across the link, which needs no multiprocessor") {
  for (const auto& real : backends_under_test()) {
    Bench bench{real, pageable_staged, 15'000'000};
    bench.mover->prepare();
    std::vector<Bytes> sizes;
    bench.backend->see_copy = [&](const CopyBlock& block) { sizes.push_back(block.size); };
    for (const Direction direction : both_directions) {
      CHECK(bench.mover->move(direction, bench.block(), bench.stream.get()).choice.strategy ==
            pageable_staged);
      bench.mover->start(direction, bench.block(), bench.stream.get())->wait();
    }
    CHECK(sizes == std::vector<Bytes>(4, bench.data.size()));
    CHECK((bench.data == noise(bench.data.size(), 6)));
  }
}

TEST_SUITE_END;

}  // namespace copyplan::test
