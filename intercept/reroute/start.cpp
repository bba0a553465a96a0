#include <pthread.h>

#include "intercept/reroute/movers.hpp"

namespace copyplan::intercept {
namespace {

constinit std::atomic<const Settings*> given_settings{};

Movers& process_movers() {
  static Movers movers;
  return movers;
}

bool reroute_copy(const Copy& copy, FunctionRef<bool()> take_turn, FunctionRef<void()> own_call) noexcept {
  // A cancellation would unwind through helpers that are still at work.
  int cancel_state = 0;
  pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
  bool was_made = false;
  bool has_turn = true;
  const auto make_once = [&] {
    if (!std::exchange(was_made, true)) own_call();
  };
  const auto take = [&] { return has_turn = take_turn(); };
  std::optional<Reason> reason = Reason::our_failure;
  try {
    if (const auto mover = process_movers().for_copy(copy, *reason))
      reason = mover->move(copy, {make_once, take});
  } catch (const std::exception& error) {
    // If the fault is the program's or the device's, its own call will say so.
    reason = Reason::our_failure;
    note_failure(error, false);
  }
  if (reason) {
    settings().count_left(has_turn                    ? *reason
                          : settings().is_suspended() ? Reason::unseen_work
                                                      : Reason::busy_stream,
                          copy.bytes());
    make_once();
  }
  pthread_setcancelstate(cancel_state, nullptr);
  return !reason;
}

void prepare_for(const Copy& copy) noexcept {
  try {
    Reason unused{};
    process_movers().for_copy(copy, unused);
  } catch (const std::exception& error) {
    note_failure(error, false);
  }
}

constexpr Rerouter rerouter{reroute_copy, prepare_for,
                            [](void* context) noexcept { process_movers().release(context); }};

}  // namespace

const Settings& settings() { return *given_settings; }

}  // namespace copyplan::intercept

const copyplan::intercept::Rerouter* copyplan_reroute_start(const copyplan::intercept::Settings* settings) {
  copyplan::intercept::given_settings = settings;
  return &copyplan::intercept::rerouter;
}

// The linker sends this library's own calls here.
// NOLINTBEGIN(bugprone-reserved-identifier, readability-identifier-naming): the names are the linker's.

// So the back ends' tables hold the drivers' real functions, and our copies never come back to the hooks.
extern "C" void* __wrap_dlsym(void* handle, const char* name) {
  return copyplan::intercept::settings().real_dlsym(handle, name);
}

// Nothing static is ever destroyed. We are loaded late, so it would go before the program's last copies.
extern "C" int __wrap___cxa_atexit(void (* /*destroy*/)(void*), void* /*object*/, void* /*library*/) {
  return 0;
}

// NOLINTEND(bugprone-reserved-identifier, readability-identifier-naming)
