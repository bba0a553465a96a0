#pragma once

#include <span>
#include <utility>

#include "intercept/preload/stream_lock.hpp"

// A program that is linked to a driver's function, or looks it up, gets a wrapper that is tied to the very
// function that it would have got.
namespace copyplan::intercept {

// Both APIs pass only integers and pointers, and on x86-64 and Arm each takes one register or stack slot. So
// one signature forwards any call, and the words beyond its own are ignored.
using Arguments = std::array<Word, 14>;

template <class Value>
Word to_word(Value value) {
  return (Word)value;  // NOLINT(google-readability-casting): it may be an integer or a pointer.
}
template <class Value>
Value from_word(Word word) {
  return (Value)word;  // NOLINT(google-readability-casting): likewise.
}

// One call of the program's.
struct Call {
  void* real = nullptr;
  Arguments arguments;
  Word result = 0;
  void* stream = nullptr;  // CUDA's null stream is named as the legacy or the per-thread one.
  bool per_thread = false;
  StreamUse* use = nullptr;  // Null if it enqueues nothing.

  // Makes it, and returns its status.
  int make();
  int status() const { return static_cast<int>(result); }
};

enum class Enqueues { nothing, in_its_stream, anywhere };

struct Hook {
  const char* name;  // An fnmatch pattern, without the suffix for CUDA's per-thread default stream.
  Enqueues enqueues = Enqueues::nothing;
  Word (*stream)(const Arguments&) = nullptr;
  void (*body)(Call&) = nullptr;      // It makes the call, or sets its result.
  bool only_records = false;          // The body is left out unless the process is traced.
  int since = 0;                      // The version of CUDA whose parameters the body knows.
  bool only_asks = false;             // The call changes nothing, so it may be made twice.
  bool may_be_missed = only_records;  // Nothing but speed or a record is lost if a call misses the body.
};

template <std::size_t index>
Word argument(const Arguments& arguments) {
  return arguments[index];
}

// Of cuLaunchKernel and its cooperative form.
inline Word launch_stream(const Arguments& arguments) { return arguments[8]; }

template <class... Parameters>
void call_typed(void (*body)(Call&, Parameters...), Call& call) {
  [&]<std::size_t... index>(std::index_sequence<index...>) {
    body(call, from_word<Parameters>(call.arguments[index])...);
  }
  (std::index_sequence_for<Parameters...>{});
}

// Makes a hook's body of a function that takes the call, and then its first arguments by their types.
template <auto body>
void typed(Call& call) {
  call_typed(body, call);
}

struct HookedApi {
  const char* library;          // How the name of the driver's file begins.
  std::span<const Hook> hooks;  // The first that matches counts.
  bool has_null_stream = false;
  GroupOf group_of = nullptr;
};

const HookedApi& cuda_api();
const HookedApi& opencl_api();

struct Match {
  const HookedApi* api = nullptr;
  const Hook* hook = nullptr;  // Null if the function needs none.
  bool per_thread = false;
};

// Null if the function needs no hook. `any_version` leaves out the hooks that know only one.
const Hook* first_match(const HookedApi& api, const char* name, bool any_version = false);

// It calls no other library unless the name could be a driver's, since a sanitizer may be starting up.
Match match_symbol(const char* name);

// `real` itself if it needs none. Only a driver's function gets the hook's body, and `is_drivers` vouches for
// one. Another library's is merely kept out of our copies.
void* wrapper_for(Match match, void* real, bool is_drivers = false);
// For a slot that the loader has yet to bind. `name` lives as long as the slot.
void* lazy_wrapper(Match match, const char* name, void** slot);

// In imports.cpp. The first hooks the linked calls of every object that has been loaded since it last ran,
// and takes the loader's main lock if there is one. The second never takes it.
void hook_new_objects();
bool are_all_objects_hooked();

// Sends the calls that the objects of this name make to `function` to `replacement`.
void redirect_calls(const char* library, const char* function, void* replacement);

// For the program's code that a driver calls from inside a hook. Its calls are hooked like any others.
void call_program(FunctionRef<void()> code);

}  // namespace copyplan::intercept
