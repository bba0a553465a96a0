#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <span>

namespace copyplan::intercept {

// One function of a driver. A program that is linked to it calls our export. One that looks it up gets a
// stand-in, which is tied to the very function that the look-up found. The two are kept apart because the
// export may lead to another preloaded library, which would loop if its own look-up led back to the export.
struct Hook {
  // A driver may give one address to dlsym and another through a look-up of its own.
  static constexpr std::size_t stand_ins = 2;

  const char* name;
  const char* library;  // How the name of the driver's file begins.
  void* (*stand_in)(std::size_t);
  std::atomic<void*> next{};
  std::array<std::atomic<void*>, stand_ins> replaced{};

  // What the program would have been linked to without us, or null.
  void* behind_export();
  // `found` itself if every stand-in is taken.
  void* stand_in_for(void* found);
};

using HookTable = std::span<Hook* const>;

// List each table in dlsym.cpp.
HookTable cuda_hooks();
HookTable cuda_look_up_hooks();
HookTable opencl_hooks();
HookTable opencl_command_hooks();

template <Hook& hook, auto body, class = decltype(body)>
struct StandIns;

template <Hook& hook, auto body, class Result, class Function, class... Arguments>
struct StandIns<hook, body, Result (*)(Function, Arguments...)> {
  using Real = Function;

  template <std::size_t index>
  static Result call(Arguments... arguments) {
    return body(reinterpret_cast<Real>(hook.replaced[index].load(std::memory_order_relaxed)), arguments...);
  }
  static void* at(std::size_t index) { return reinterpret_cast<void*>(index == 0 ? call<0> : call<1>); }
};

}  // namespace copyplan::intercept

// Defines SYMBOL_hook and exports SYMBOL. `body` takes the real function and then its arguments. `missing` is
// returned if no driver has the function. The label keeps clear of the vendor's declarations and macros.
// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are declarators.
#define COPYPLAN_HOOK(symbol, library, body, missing, parameters, ...)                                     \
  constinit Hook symbol##_hook{#symbol, library, StandIns<symbol##_hook, body>::at};                       \
  extern "C" [[gnu::visibility("default")]] decltype(missing) symbol##_export parameters __asm__(#symbol); \
  decltype(missing) symbol##_export parameters {                                                           \
    void* real = symbol##_hook.next.load(std::memory_order_acquire);                                       \
    if (!real && !(real = symbol##_hook.behind_export())) return missing;                                  \
    return body(reinterpret_cast<StandIns<symbol##_hook, body>::Real>(real) __VA_OPT__(, ) __VA_ARGS__);   \
  }
// NOLINTEND(bugprone-macro-parentheses)
