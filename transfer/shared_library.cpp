#include "transfer/shared_library.hpp"

#include <dlfcn.h>
#include <fmt/core.h>

#include "base/error.hpp"

namespace copyplan {

SharedLibrary::SharedLibrary(const char* name, const char* advice)
    : name_{name}, handle_{dlopen(name, RTLD_NOW | RTLD_LOCAL)} {
  if (!handle_)
    throw Exception{Failure::no_such_device, fmt::format("{} cannot be loaded: {}", name, advice)};
}

void* SharedLibrary::find(const char* symbol) const { return dlsym(handle_, symbol); }

void SharedLibrary::refuse(const char* symbol) const {
  throw Exception{Failure::no_such_device, fmt::format("{} is too old: it lacks {}", name_, symbol)};
}

}  // namespace copyplan
