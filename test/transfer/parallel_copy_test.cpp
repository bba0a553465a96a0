#include "transfer/staging/parallel_copy.hpp"

#include <doctest/doctest.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <csignal>
#include <cstring>

#include "test/transfer/backends.hpp"
#include "transfer/host/pages.hpp"
#include "transfer/staging/process_budget.hpp"
#include "transfer/staging/revocable_copy.hpp"

namespace copyplan::test {
namespace {

bool comes_true(const std::function<bool()>& condition) {
  for (int waited = 0; waited < 20'000 && !condition(); ++waited) usleep(1000);
  return condition();
}

// Stops the first thread that touches a page, in mid-copy, until it is released.
class Trap {
 public:
  explicit Trap(std::byte* page) {
    page_ = page;
    sprung = released = false;
    mprotect(page, page_bytes(), PROT_NONE);
    before_ = std::signal(SIGSEGV, [](int /*signal*/) {  // NOLINT(bugprone-signal-handler)
      mprotect(page_, page_bytes(), PROT_READ | PROT_WRITE);
      sprung = true;
      comes_true([] { return released.load(); });
    });
  }
  Trap(const Trap&) = delete;
  Trap& operator=(const Trap&) = delete;
  ~Trap() { std::signal(SIGSEGV, before_); }

  static inline std::atomic<bool> sprung;
  static inline std::atomic<bool> released;

 private:
  static inline std::byte* page_;
  void (*before_)(int);
};

bool can_revoke() {
  enable_revocation();
  return revocation_enabled();
}

}  // namespace

#if !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__)
TEST_CASE("copies are revocable wherever the kernel can restart sequences, whatever the C library") {
  constexpr long restart_sequences = 1 << 7;
  const long commands = syscall(SYS_membarrier, 0, 0, 0);
  // A kernel that has rseq refuses an empty area in another way.
  const bool has_rseq = syscall(SYS_rseq, nullptr, 0, 0, 0) != 0 && errno == EINVAL;
  CHECK(can_revoke() == (has_rseq && commands > 0 && (commands & restart_sequences) != 0));
}
#endif

TEST_CASE("a revocable copy is exact at every alignment" * doctest::skip(!can_revoke())) {
  const auto source = noise(60 * KiB, 3);
  const std::atomic<std::uint64_t> state{1};
  std::atomic<std::uint32_t> progress{0};
  for (const Routine routine : {Routine::memcpy, Routine::streaming, Routine::demoting}) {
    for (const Bytes size : {0, 1, 63, 64, 4096, 16384, 16384 + 63, 50'001}) {
      for (Bytes skew = 0; skew < 64; skew += 7) {
        std::vector<std::byte> target(source.size());
        auto expected = target;
        std::memcpy(&expected[64 + skew], &source[skew / 2], size);
        copy_revocably(routine, &target[64 + skew], &source[skew / 2], size, {state, 1, progress});
        drain_streaming_stores();
        CHECK(std::memcmp(target.data(), expected.data(), target.size()) == 0);
      }
    }
  }
}

TEST_CASE("a helper that stops in mid-chunk holds up no chunk, and writes nothing when it goes on" *
          doctest::skip(!can_revoke())) {
  for (const Routine routine : {Routine::memcpy, Routine::streaming, Routine::demoting}) {
    auto ring = noise(MiB, 4);
    const Mapping target = Mapping::anonymous(ring.size());
    const Trap trap{target.data() + page_bytes()};
    {
      ThreadPool pool{2, Topology{}.cpus_near(-1)};
      const HostSide host{CopyBlock{target.data(), {}, ring.size()}};
      const ChunkLayout layout{Direction::d2h, 0, ring.size(), ring, 64 * KiB, routine};
      std::optional<ParallelCopy> copy{std::in_place, pool, host, layout, ParallelCopy::Threads{2},
                                       layout.chunks};
      REQUIRE(comes_true([] { return Trap::sprung.load(); }));
      copy->finish();
      CHECK(std::memcmp(target.data(), ring.data(), ring.size()) == 0);
      std::memset(target.data(), 0, ring.size());

      // It might be inside a page fault, so the memory is the caller's only once it has gone on.
      const std::jthread releaser{[] {
        usleep(20'000);
        Trap::released = true;
      }};
      copy.reset();
      CHECK(Trap::released);
    }
    CHECK(std::all_of(target.data(), target.data() + ring.size(),
                      [](std::byte one) { return one == std::byte{}; }));
  }
}

TEST_CASE("a helper with work that cannot be taken over is brought to the caller's core" *
          doctest::skip(Topology{}.cpus_near(-1).size() < 2)) {
  struct Waiting final : ChunkSource {
    Bytes size() const override { return 8 * KiB; }
    void exchange(Direction /*direction*/, Bytes offset, std::span<std::byte> /*slot*/,
                  Routine /*routine*/) const override {
      if (offset > 0) return;
      started = true;
      pulled = comes_true([this] { return sched_getcpu() == callers_cpu; });
    }
    int callers_cpu = 0;
    mutable std::atomic<bool> started{false};
    mutable bool pulled = false;
  } source;
  const CpuList cpus = Topology{}.cpus_near(-1);
  ThreadPool pool{2, cpus};
  std::vector<std::byte> ring(source.size());
  std::jthread{[&] {
    run_this_thread_on({source.callers_cpu = cpus.front()});
    ParallelCopy copy{pool, source, {Direction::h2d, 0, ring.size(), ring, 4 * KiB}, {2}, 2};
    comes_true([&] { return source.started.load(); });
    copy.finish();
  }}.join();
  CHECK(source.pulled);
}

TEST_CASE("a process has several callers for a while after a second thread has copied") {
  ProcessBudget budget;
  const auto start = SteadyClock::now();
  budget.begin_copy(start);
  budget.begin_copy(start);
  CHECK_FALSE(budget.has_several_callers(start));
  std::jthread{[&] { budget.begin_copy(start); }}.join();
  CHECK(budget.has_several_callers(start + std::chrono::milliseconds{10}));
  CHECK_FALSE(budget.has_several_callers(start + std::chrono::seconds{1}));
}

TEST_CASE("copies at the same time share the process's threads") {
  ProcessBudget budget;
  budget.set_threads(12);
  budget.begin_copy(SteadyClock::now());
  CHECK(budget.threads_per_copy() == 12);
  budget.begin_copy(SteadyClock::now());
  CHECK(budget.threads_per_copy() == 6);
  CHECK(budget.take_cpu(3));
  CHECK_FALSE(budget.take_cpu(3));
  budget.return_cpu(3);
  CHECK(budget.take_cpu(3));
}

}  // namespace copyplan::test
