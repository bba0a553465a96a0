#include <doctest/doctest.h>
#include <pthread.h>

#include "exercise.hpp"
#include "steered.hpp"

// Copies under conditions that cost speed, and must cost nothing else.
namespace client_test {
namespace {

// No thread can start, as at RLIMIT_NPROC. That limit itself does not hold for root.
class NoNewThreads {
 public:
  NoNewThreads() {
    pthread_getattr_default_np(&before_);
    pthread_attr_t impossible;
    pthread_attr_init(&impossible);
    pthread_attr_setstacksize(&impossible, std::size_t{1} << 60);
    pthread_setattr_default_np(&impossible);
    pthread_attr_destroy(&impossible);
  }
  NoNewThreads(const NoNewThreads&) = delete;
  NoNewThreads& operator=(const NoNewThreads&) = delete;
  ~NoNewThreads() {
    pthread_setattr_default_np(&before_);
    pthread_attr_destroy(&before_);
  }

 private:
  pthread_attr_t before_{};
};

void copies_without_threads(Rig& rig) {
  const Data sent = noise(32 << 20, 1);
  Data received(sent.size());
  void* const memory = rig.new_memory(received);
  void* const stream = rig.new_stream();
  // The driver's own threads start here.
  rig.fill_late(memory, 1, 0, stream);
  rig.read(memory, 1, stream);
  const ProfileFile file{rig.device_id()};
  file.favour("pageable/staged");

  const NoNewThreads limit;
  CHECK_THROWS(std::jthread{[] {}});
  const copyplan::Mover mover = rig.mover(client_for(file, 2));
  mover.prepare();
  const copyplan::Outcome up = mover.upload(memory, sent.data(), sent.size(), stream);
  const copyplan::Outcome down = mover.download_async(received.data(), memory, sent.size(), stream).wait();
  CHECK((received == sent));
  for (const copyplan::Outcome& outcome : {up, down}) {
    if (outcome.threads == 1) continue;  // On one CPU, the plan needs no other thread.
    CHECK(outcome.name() == "pageable/copy");
    CHECK(outcome.fallback == COPYPLAN_FALLBACK_STRATEGY_FAILED);
    CHECK(mover.explain(outcome.fallback).starts_with("cannot start a thread"));
  }
}

void copies_partly_pinned_memory(Rig& rig) {
  const Steered steered{rig};
  Data host(arena_bytes);
  const auto registration = steered.mover.register_memory(&host[arena_bytes / 3], arena_bytes / 3);
  Exercise exercise{rig, steered.mover, 2, host.data()};
  for (const char* const strategy : {"pageable/copy", "pageable/loop", "pageable/batch", "pageable/packed"}) {
    INFO(strategy);
    steered.favour(strategy);
    for (int i = 0; i < 8; ++i) CHECK_NOTHROW(exercise.copy(static_cast<Form>(i / 2), i % 2 == 0));
  }
}

TEST_SUITE("opencl") {
  TEST_CASE("copies need no new thread") { copies_without_threads(*opencl_rig()); }
  TEST_CASE("partly pinned memory is copied") { copies_partly_pinned_memory(*opencl_rig()); }
}

TEST_SUITE("cuda" * doctest::skip(!has_cuda_device())) {
  TEST_CASE("CUDA copies need no new thread") { copies_without_threads(*cuda_rig()); }
  TEST_CASE("partly pinned CUDA memory is copied") { copies_partly_pinned_memory(*cuda_rig()); }
}

}  // namespace
}  // namespace client_test
