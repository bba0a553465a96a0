#pragma once

#include <dlfcn.h>
#include <fmt/core.h>

#include <string>

#include "base/error.hpp"

namespace copyplan {

// A driver loaded at run time. It is never unloaded, because drivers leave threads and exit handlers behind.
class SharedLibrary {
 public:
  // Throws no_such_device, with `advice` on what to install.
  SharedLibrary(const char* name, const char* advice)
      : name_{name}, handle_{dlopen(name, RTLD_NOW | RTLD_LOCAL)} {
    if (!handle_)
      throw Exception{Failure::no_such_device, fmt::format("{} cannot be loaded: {}", name, advice)};
  }

  // Null if the library is too old to have it.
  template <class Function>
  Function* optional(const char* symbol) const {
    return reinterpret_cast<Function*>(dlsym(handle_, symbol));
  }

  template <class Function>
  Function* required(const char* symbol) const {
    auto* function = optional<Function>(symbol);
    if (!function)
      throw Exception{Failure::no_such_device, fmt::format("{} is too old: it lacks {}", name_, symbol)};
    return function;
  }

  template <class Function>
  Function* required(const char* symbol, const char* older_symbol) const {
    auto* function = optional<Function>(symbol);
    return function ? function : required<Function>(older_symbol);
  }

 private:
  std::string name_;
  void* handle_;
};

}  // namespace copyplan

// Declares a member that is named and typed like a vendor's function, and is loaded from the member
// `library`. The name passes through a second macro so that cuda.h can first turn it into its versioned
// symbol.
#define COPYPLAN_SYMBOL_TEXT(name) #name
// NOLINTBEGIN(bugprone-macro-parentheses): the argument is a declarator.
#define COPYPLAN_SYMBOL(name) \
  decltype(&::name) name = library.required<decltype(::name)>(COPYPLAN_SYMBOL_TEXT(name))
#define COPYPLAN_SYMBOL_OR(name, older) \
  decltype(&::name) name = library.required<decltype(::name)>(COPYPLAN_SYMBOL_TEXT(name), older)
#define COPYPLAN_OPTIONAL_SYMBOL(name) \
  decltype(&::name) name = library.optional<decltype(::name)>(COPYPLAN_SYMBOL_TEXT(name))
// NOLINTEND(bugprone-macro-parentheses)
