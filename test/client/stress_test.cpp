#include <doctest/doctest.h>
#include <sys/time.h>

#include <array>
#include <csignal>
#include <cstdlib>
#include <future>
#include <optional>

#include "../simulated_cuda/control.hpp"
#include "cuda_calls.hpp"
#include "exercise.hpp"
#include "steered.hpp"

// COPYPLAN_TEST_SEED gives other copies, and other errors.
namespace client_test {
namespace {

using simulated_cuda::Control;

std::uint64_t first_seed() {
  const char* const text = std::getenv("COPYPLAN_TEST_SEED");
  return text == nullptr ? 1 : std::strtoull(text, nullptr, 10);
}

void change_alarm_mask(int how) {
  sigset_t alarm;
  sigemptyset(&alarm);
  sigaddset(&alarm, SIGALRM);
  pthread_sigmask(how, &alarm, nullptr);
}

// A signal every millisecond that restarts no system call. This thread leaves them to the others.
class Interruptions {
 public:
  Interruptions() {
    struct sigaction action {};
    action.sa_handler = [](int /*signal*/) {};
    sigaction(SIGALRM, &action, &before_);
    change_alarm_mask(SIG_BLOCK);
    const itimerval often{{0, 1000}, {0, 1000}};
    setitimer(ITIMER_REAL, &often, nullptr);
  }
  Interruptions(const Interruptions&) = delete;
  Interruptions& operator=(const Interruptions&) = delete;
  ~Interruptions() {
    const itimerval never{};
    setitimer(ITIMER_REAL, &never, nullptr);
    change_alarm_mask(SIG_UNBLOCK);
    sigaction(SIGALRM, &before_, nullptr);
  }

 private:
  struct sigaction before_ {};
};

void inject_errors(const Control& control, std::uint64_t seed) {
  for (const char* const function :
       {"cuMemcpyHtoDAsync", "cuMemcpyDtoHAsync", "cuMemcpy2DAsync", "cuMemcpyBatchAsync", "cuLaunchKernel",
        "cuLaunchHostFunc", "cuGraphLaunch", "cuEventCreate", "cuEventRecord", "cuEventSynchronize",
        "cuStreamSynchronize", "cuStreamQuery", "cuStreamIsCapturing", "cuStreamGetId", "cuMemAlloc",
        "cuMemHostAlloc", "cuMemHostRegister", "cuModuleLoadData"}) {
    control.fail_randomly(function, 0.05, static_cast<unsigned>(++seed), injected_error);
  }
  // These are called far more often.
  for (const char* const function : {"cuEventQuery", "cuPointerGetAttributes"})
    control.fail_randomly(function, 0.005, static_cast<unsigned>(++seed), injected_error);
}

// Threads copy in all shapes, each in its own stream, while the profile changes under them. One has pinned
// memory, which is returned.
template <class Start>
copyplan::Buffer copy_at_random(Rig& rig, const Steered& steered, std::uint64_t seed, bool may_fail,
                                Start start) {
  INFO("seed ", seed);
  auto pinned = steered.mover.allocate_pinned(arena_bytes);
  std::array<Exercise, 3> exercises{
      Exercise{rig, steered.mover, seed}, Exercise{rig, steered.mover, seed + 1},
      Exercise{rig, steered.mover, seed + 2, static_cast<unsigned char*>(pinned.data())}};
  start();
  const Interruptions interruptions;
  std::vector<std::future<void>> threads;
  for (Exercise& exercise : exercises) {
    if (may_fail) exercise.allow_failures();
    threads.push_back(std::async(std::launch::async, [&exercise, own_seed = seed + threads.size()] {
      change_alarm_mask(SIG_UNBLOCK);
      std::mt19937_64 random{own_seed};
      for (int i = 0; i < 24; ++i) {
        const std::uint64_t bits = random();
        exercise.copy(static_cast<Form>(bits % 4), bits / 4 % 2 == 0);
      }
    }));
  }
  constexpr std::array strategies{"pageable/staged", "pageable/packed", "pageable/staged",
                                  "pinned/kernel",   "pageable/batch",  "registered/copy"};
  for (auto& thread : threads) {
    do {
      steered.favour_unprepared(strategies[seed++ % strategies.size()]);
    } while (thread.wait_for(std::chrono::milliseconds{40}) != std::future_status::ready);
    CHECK_NOTHROW(thread.get());
  }
  return pinned;
}

TEST_SUITE("opencl") {
  TEST_CASE("stress: threads, shapes and signals") {
    const auto rig = opencl_rig();
    const Steered steered{*rig};
    steered.favour("pageable/staged");
    static_cast<void>(copy_at_random(*rig, steered, first_seed(), false, [] {}));
  }
}

TEST_SUITE("cuda" * doctest::skip(!has_cuda_device())) {
  TEST_CASE("stress: threads, shapes, signals, resets and driver errors") {
    const Control control;
    std::optional<Steered> steered{*cuda_rig()};
    std::optional<copyplan::Buffer> from_dead_context;
    for (std::uint64_t round = 0; round < 3; ++round) {
      if (round > 0) reset_primary_context();
      const auto rig = cuda_rig();
      const std::uint64_t seed = first_seed() * 1000 + round * 100;
      const bool fails = control.is_simulated() && round > 0;
      if (round == 1) steered->favour("pageable/packed");
      from_dead_context = copy_at_random(*rig, *steered, seed, fails, [&] {
        if (fails) inject_errors(control, seed);
      });
      if (fails) control.reset_controls();
    }
    from_dead_context.reset();
    steered.reset();
    if (!control.is_simulated()) return;
    for (const char* const what : {"pinned_bytes", "device_bytes", "events", "modules"})
      CHECK_MESSAGE(control.live(what) == 0, std::string{what});
  }
}

}  // namespace
}  // namespace client_test
