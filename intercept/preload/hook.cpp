#include "intercept/preload/hook.hpp"

#include <fnmatch.h>

#include <cstdlib>
#include <cstring>
#include <tuple>

#include "intercept/preload/process.hpp"
#include "intercept/preload/symbols.hpp"
#include "intercept/record/job.hpp"

namespace copyplan::intercept {
namespace {

// The function and the hook behind one wrapper.
struct alignas(64) Binding {
  std::atomic<void*> key;  // The real function, or the stub of a lazy slot. It is set last.
  Match match;
  const char* lazy_name;
  void** lazy_slot;
  std::atomic<void*> real;
  std::atomic<void (*)(Call&)> body;
  Word null_stream;
};

// CUDA's runtime takes about 200.
constinit std::array<Binding, 1024> bindings{};
constinit std::atomic<std::size_t> bindings_used{};

// A driver, or another library on the way to it, may call a hook from inside a hook.
[[gnu::tls_model("initial-exec")]] constinit thread_local bool in_body = false;
[[gnu::tls_model("initial-exec")]] constinit thread_local StreamUse* current_use = nullptr;

// Passed from a wrapper to `enter`, which leaves the arguments where they are.
[[gnu::tls_model("initial-exec")]] constinit thread_local Binding* entered = nullptr;

// A preloaded library, such as a profiler, is taken to pass its calls on to the driver.
bool leads_to_driver(const Match& match, const void* real) {
  const char* const preloaded = std::getenv("LD_PRELOAD");
  const char* const name = basename(path_at(real));
  return is_named(name, match.api->library) ||
         (preloaded && *name && std::strstr(preloaded, name) && loaded_path(match.api->library));
}

auto body_of(const Match& match, bool is_drivers) {
  return is_drivers && (!match.hook->only_records || record::is_on()) ? match.hook->body : nullptr;
}

[[gnu::cold]] void* bind_lazily(Binding& binding, void* real) {
  if (!real) return nullptr;
  binding.body = body_of(binding.match, leads_to_driver(binding.match, real));
  return binding.real = real;
}

// Only the loader knows which of several definitions is in a module's scope. The stub has it bind the slot
// and go on to that function, so this one call misses its hook. False if it is to be made again, with the
// hook.
[[gnu::cold]] bool call_through_stub(Binding& binding, Call& call) {
  if (!in_body) suspend_staging();
  call.real = binding.key;
  call.make();
  void* const bound = *binding.lazy_slot;
  const bool is_bound = path_at(bound) != path_at(&bindings);
  if (is_bound) *binding.lazy_slot = wrapper_for(binding.match, call.real = bind_lazily(binding, bound));
  const Hook& hook = *binding.match.hook;
  const bool repeats = is_bound && hook.only_asks;
  // Such a hook keeps track of something that outlasts the call, as a callback does.
  const bool lost_track =
      hook.enqueues == Enqueues::nothing && !hook.may_be_missed && !repeats && (!is_bound || binding.body);
  if (lost_track && !in_body) suspend_staging_for_good();
  if (!in_body) resume_staging();
  return !repeats;
}

void run_body(const Binding& binding, Call& call) {
  const auto body = binding.body.load(std::memory_order_relaxed);
  if (!body) return static_cast<void>(call.make());
  const ErrnoGuard keep_errno;
  in_body = true;
  body(call);
  in_body = false;
}

[[gnu::noinline]] Word dispatch(Binding& binding, Call& call) {
  call.real = binding.real.load(std::memory_order_acquire);
  if (!call.real)
    call.real = bind_lazily(binding, certain_definition_of(binding.lazy_name, binding.lazy_slot));
  if (!call.real && call_through_stub(binding, call)) return call.result;
  if (in_body) return call.make(), call.result;
  const auto& [api, hook, per_thread] = binding.match;
  call.per_thread = per_thread;
  if (hook->stream) {
    const Word given = hook->stream(call.arguments);
    call.stream = from_word<void*>(given == 0 ? binding.null_stream : given);
  }
  if (hook->enqueues == Enqueues::nothing || current_use) {
    call.use = current_use;
    run_body(binding, call);
  } else if (hook->enqueues == Enqueues::anywhere) {
    suspend_staging();
    run_body(binding, call);
    resume_staging();
  } else {
    StreamUse use{to_word(call.stream), api->group_of};
    call.use = current_use = &use;
    run_body(binding, call);
    current_use = nullptr;
  }
  return call.result;
}

template <std::size_t>
using Parameter = Word;

template <class = std::make_index_sequence<std::tuple_size_v<Arguments>>>
struct Forwarding;

template <std::size_t... place>
struct Forwarding<std::index_sequence<place...>> {
  using Function = Word(Parameter<place>...);

  template <std::size_t index>
  static Word wrapper(Parameter<place>... words) {
    entered = &bindings[index];
    return enter(words...);
  }

  // A launch runs so much of the driver's code that ours is out of the cache each time. So a launch that is
  // not recorded takes this one short function, and one stack frame.
  [[gnu::noinline]] static Word enter(Parameter<place>... words) {
    const Binding& binding = *entered;
    const Hook& hook = *binding.match.hook;
    void* const real = binding.real.load(std::memory_order_acquire);
    if (!real || binding.body.load(std::memory_order_relaxed) || hook.stream != launch_stream || in_body ||
        current_use)
      return enter_in_full(words...);
    const Word given = launch_stream({words...});
    StreamUse use{given == 0 ? binding.null_stream : given, binding.match.api->group_of};
    current_use = &use;
    const Word result = reinterpret_cast<Function*>(real)(words...);
    current_use = nullptr;
    return result;
  }

  [[gnu::noinline]] static Word enter_in_full(Parameter<place>... words) {
    Call call;  // Braces would zero all of it first, which takes as long as the rest of a hook.
    call.arguments = {words...};
    return dispatch(*entered, call);
  }

  static Word make(const Call& call) {
    return reinterpret_cast<Function*>(call.real)(call.arguments[place]...);
  }
};

constexpr auto wrappers = []<std::size_t... index>(std::index_sequence<index...>) {
  return std::array<Forwarding<>::Function*, sizeof...(index)>{&Forwarding<>::wrapper<index>...};
}
(std::make_index_sequence<std::tuple_size_v<decltype(bindings)>>{});

// Two threads may each add a binding for one function, which does no harm.
void* bind(const Match& match, void* key, void (*body)(Call&), const char* lazy_name = nullptr,
           void** lazy_slot = nullptr) {
  const std::size_t used = std::min(bindings_used.load(), bindings.size());
  std::size_t index = 0;
  while (index < used && (bindings[index].key != key || bindings[index].match.hook != match.hook)) ++index;
  if (index == used) {
    index = bindings_used++;
    if (index >= bindings.size()) return suspend_staging_for_good(), key;
    bindings[index].match = match;
    if (match.api->has_null_stream)
      bindings[index].null_stream = match.per_thread ? per_thread_stream : legacy_stream;
  }
  Binding& binding = bindings[index];
  // A library may have been unloaded, and loaded again at the same place.
  if (lazy_name) std::tie(binding.lazy_name, binding.lazy_slot) = std::pair{lazy_name, lazy_slot};
  if (body || lazy_name) binding.body = body;
  binding.real = lazy_name ? nullptr : key;
  binding.key = key;
  return reinterpret_cast<void*>(wrappers[index]);
}

}  // namespace

int Call::make() {
  result = Forwarding<>::make(*this);
  return status();
}

const Hook* first_match(const HookedApi& api, const char* name, bool any_version) {
  for (const Hook& hook : api.hooks) {
    if ((any_version && hook.since != 0) || fnmatch(hook.name, name, 0) != 0) continue;
    return hook.body || hook.enqueues != Enqueues::nothing ? &hook : nullptr;
  }
  return nullptr;
}

Match match_symbol(const char* name) {
  if (name[0] != 'c' || (name[1] != 'u' && name[1] != 'l') || name[2] < 'A' || name[2] > 'Z') return {};
  std::array<char, 128> base{};
  if (!is_active() || std::strlen(name) >= base.size()) return {};
  Match match{name[1] == 'u' ? &cuda_api() : &opencl_api()};
  const char* const suffix = std::strstr(name, "_pt");
  match.per_thread = suffix != nullptr;
  std::memcpy(base.data(), name, suffix ? suffix - name : std::strlen(name));
  match.hook = first_match(*match.api, base.data());
  return match;
}

void* wrapper_for(Match match, void* real, bool is_drivers) {
  if (!match.hook || !real || path_at(real) == path_at(&bindings) || (!is_drivers && !is_code(real)))
    return real;
  is_drivers = is_drivers || leads_to_driver(match, real);
  const auto body = body_of(match, is_drivers);
  return body || match.hook->enqueues != Enqueues::nothing ? bind(match, real, body) : real;
}

void* lazy_wrapper(Match match, const char* name, void** slot) {
  return bind(match, *slot, nullptr, name, slot);
}

void call_program(FunctionRef<void()> code) {
  const bool was_in_body = std::exchange(in_body, false);
  StreamUse* const outer = std::exchange(current_use, nullptr);
  code();
  current_use = outer;
  in_body = was_in_body;
}

}  // namespace copyplan::intercept
