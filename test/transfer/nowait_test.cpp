// Uploads that do not wait, and pinned memory across a fork.
#include <sys/wait.h>
#include <unistd.h>

#include <future>
#include <random>

#include "test/transfer/mover_bench.hpp"
#include "transfer/host/allocation.hpp"

namespace copyplan::test {
namespace {

class HeldStream {
 public:
  HeldStream(Backend& backend, void* stream) {
    backend.call({stream}, [released = release_.get_future().share(), ended = ended_] {
      released.wait_for(20s);
      *ended = true;
    });
  }
  HeldStream(const HeldStream&) = delete;
  HeldStream& operator=(const HeldStream&) = delete;
  ~HeldStream() { release_.set_value(); }

  bool is_held() const { return !*ended_; }

 private:
  std::promise<void> release_;
  std::shared_ptr<std::atomic<bool>> ended_ = std::make_shared<std::atomic<bool>>(false);
};

std::unique_ptr<DeviceMover> forced_mover(const std::shared_ptr<Backend>& backend) {
  return std::make_unique<DeviceMover>(backend, DeviceMover::Observer{}, MoverOptions{.forced = true});
}

// Sends a part of the bench's data from a buffer that is spoilt on return.
CopyOutcome send(Bench& bench, Bytes at, Bytes size, void* stream) {
  std::vector<std::byte> source{&bench.data[at], &bench.data[at] + size};
  const CopyOutcome outcome =
      bench.mover->upload_nowait({source.data(), {bench.device.get(), at}, size}, stream);
  std::memset(source.data(), 0, size);
  return outcome;
}

}  // namespace

TEST_SUITE_BEGIN("device");

TEST_CASE("a queued upload is one operation, and waits for no earlier work") {
  for (const auto& real : backends_under_test()) {
    if (!traits(real->device().api).has_host_functions) continue;
    Bench bench{real, pageable_staged, 12 * MiB};
    bench.mover = forced_mover(bench.backend);
    bench.mover->prepare();
    int copies = 0;
    bench.backend->before_copy = [&] { ++copies; };
    {
      const HeldStream hold{*bench.backend, bench.stream.get()};
      Bytes at = 0;
      for (const Bytes size : {40 * KiB + 1, 300 * KiB, MiB + 5, 5 * MiB}) {
        CHECK(send(bench, at, size, bench.stream.get()).choice.strategy == pageable_queued);
        at += size;
      }
      CHECK(send(bench, at, bench.data.size() - at, bench.stream.get()).choice.strategy == pageable_queued);
      CHECK(hold.is_held());
      CHECK(copies == 5);
    }
    CHECK(bench.arrived());
  }
}

TEST_CASE(
    "bursts of any sizes in two streams arrive whole, though they wrap the ring and other copies use it") {
  for (const auto& real : backends_under_test()) {
    Bench bench{real, pageable_staged, 80 * MiB};
    bench.mover = forced_mover(bench.backend);
    const StreamOwner second = bench.backend->make_stream(false);
    std::mt19937_64 random{24};
    int queued = 0;
    for (Bytes at = 0, size = 0; at < bench.data.size(); at += size) {
      size = std::min<Bytes>(1 + random() % (Bytes{1} << (10 + random() % 14)), bench.data.size() - at);
      void* const stream = random() % 8 == 0 ? second.get() : bench.stream.get();
      if (random() % 10 == 0) {
        bench.mover->move(Direction::h2d, CopyBlock{&bench.data[at], {bench.device.get(), at}, size}, stream);
      } else {
        queued += send(bench, at, size, stream).choice.strategy == pageable_queued ? 1 : 0;
      }
    }
    bench.backend->finish({second.get()}, Wait::spin);
    CHECK(queued > 20);
    CHECK(bench.arrived());
  }
}

TEST_CASE("a ring that a held stream still needs serves no other copy, which gets the second ring") {
  for (const auto& real : backends_under_test()) {
    if (!traits(real->device().api).has_host_functions) continue;
    Bench bench{real, pageable_staged, 8 * MiB};
    bench.mover = forced_mover(bench.backend);
    bench.mover->prepare();
    const StreamOwner second = bench.backend->make_stream(false);
    {
      const HeldStream hold{*bench.backend, bench.stream.get()};
      CHECK(send(bench, 0, 4 * MiB, bench.stream.get()).choice.strategy == pageable_queued);
      const CopyBlock rest{&bench.data[4 * MiB], {bench.device.get(), 4 * MiB}, 4 * MiB};
      CHECK(bench.mover->move(Direction::h2d, rest, second.get()).choice.strategy == pageable_staged);
      CHECK(hold.is_held());
      bench.backend->finish({second.get()}, Wait::spin);
    }
    CHECK(bench.arrived());
  }
}

TEST_CASE("a pinned source may change as soon as upload_nowait returns") {
  for (const auto& real : backends_under_test()) {
    for (const Bytes size : {Bytes{100}, MiB}) {
      Bench bench{real, pageable_staged, size};
      const auto pinned = bench.mover->allocate_pinned(size);
      std::memcpy(pinned->data(), bench.data.data(), size);
      bench.mover->upload_nowait({pinned->data(), {bench.device.get()}, size}, bench.stream.get());
      std::memset(pinned->data(), 0, size);
      CHECK(bench.arrived());
    }
  }
}

TEST_CASE(
    "in a burst the mover takes what plan advises with --sync last, on the threads that repay spinning") {
  const Device device = backends_under_test().front()->device();
  const auto served = favouring(device, pageable_staged);
  served->profile.series.push_back(line({.term = Term::burst, .strategy = pageable_copy}, 1us, 10ms));
  served->profile.series.push_back(
      line({.term = Term::burst, .strategy = pageable_queued, .threads = 8}, 5us, 20us));
  const CopyPlanner planner{served, device, 16, false};
  PlanRequest request = planner.request_for(Direction::h2d, Memory::pageable);
  CHECK(Advisor{served, request}.plan(MiB).best.choice.strategy == pageable_staged);
  request.sync = Sync::last;
  const Choice advised = Advisor{served, request}.plan(MiB).best.choice;
  CHECK(advised == Choice{pageable_queued, 8, 64 * KiB});
  CHECK(planner.for_nowait({MiB}, 1us).best == advised);
  CHECK(planner.for_nowait({MiB}, 50us).best.threads == 5);
  CHECK(planner.for_nowait({64 * KiB}, 50us).best.strategy == pageable_copy);

  served->policy.forbidden = {pageable_staged};
  CHECK(CopyPlanner{served, device, 16, false}.for_nowait({MiB}, 1us).best.strategy == pageable_copy);
}

TEST_CASE("a forked child shares the library's pinned memory at every size, so the fork copies none") {
  for (const auto& backend : backends_under_test()) {
    const DeviceScope scope{*backend};
    for (const Bytes size : {Bytes{100}, 3 * MiB, 33 * MiB + 1}) {
      const auto pinned = allocate_pinned(*backend, Allocator::huge_pages, size, 2);
      CHECK(std::all_of(pinned->data(), pinned->data() + size,
                        [](std::byte one) { return one == std::byte{}; }));
      const pid_t child = fork();
      if (child == 0) {
        pinned->data()[0] = pinned->data()[size - 1] = std::byte{7};
        _exit(0);
      }
      REQUIRE(waitpid(child, nullptr, 0) == child);
      CHECK((pinned->data()[0] == std::byte{7} && pinned->data()[size - 1] == std::byte{7}));
    }
  }
}

TEST_SUITE_END();

}  // namespace copyplan::test
