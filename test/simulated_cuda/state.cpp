#include "state.hpp"

#include <pthread.h>

#include <atomic>
#include <cstdio>
#include <cstdlib>

#include "streams.hpp"

namespace simulated_cuda {
namespace {

State* make_state() {
  pthread_atfork([] { state().mutex.lock(); }, [] { state().mutex.unlock(); },
                 [] {
                   state().forked = state().devices > 0;
                   state().mutex.unlock();
                 });
  return new State;
}

void end_thread(void* value) {
  const std::unique_ptr<ThreadState> thread{static_cast<ThreadState*>(value)};
  const Lock lock{state().mutex};
  if (state().forked) return;
  for (const auto& [context, stream] : thread->stream_by_context) {
    if (state().streams.live.contains(stream)) destroy_stream(stream);
  }
}

}  // namespace

void abort_on_dead(const char* kind) {
  std::fprintf(stderr, "simulated CUDA driver: use of a dead %s handle, which crashes the real driver\n",
               kind);
  std::abort();
}

std::uint64_t new_id() {
  static std::atomic<std::uint64_t> last{0};
  return last.fetch_add(1, std::memory_order_relaxed) + 1;
}

// Never destroyed, because the streams' threads and other static destructors outlive it.
State& state() {
  static State* const instance = make_state();
  return *instance;
}

// Not thread_local: the main thread's would be destroyed before static destructors call the driver.
ThreadState& thread_state() {
  static const pthread_key_t key = [] {
    pthread_key_t made{};
    pthread_key_create(&made, end_thread);
    return made;
  }();
  if (!pthread_getspecific(key)) pthread_setspecific(key, new ThreadState);
  return *static_cast<ThreadState*>(pthread_getspecific(key));
}

}  // namespace simulated_cuda
