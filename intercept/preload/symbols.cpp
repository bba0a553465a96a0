#include "intercept/preload/symbols.hpp"

#include <dlfcn.h>

#include <utility>

#include "intercept/preload/loaded_object.hpp"

namespace copyplan::intercept {
namespace {

// The oldest version of each architecture, which every later glibc keeps.
#if defined(__x86_64__)
constexpr const char* dlsym_version = "GLIBC_2.2.5";
#else
constexpr const char* dlsym_version = "GLIBC_2.17";
#endif

constinit std::atomic<Dlsym*> known_libc_dlsym{};
constinit std::atomic<Dlsym*> known_next_dlsym{};

void* without_error(void* found) {
  if (!found) dlerror();
  return found;
}

void* open_loaded(const char* path) {
  return path && *path ? without_error(dlopen(path, RTLD_LAZY | RTLD_NOLOAD)) : nullptr;
}

}  // namespace

Dlsym* libc_dlsym() {
  if (!known_libc_dlsym)
    known_libc_dlsym = reinterpret_cast<Dlsym*>(dlvsym(RTLD_NEXT, "dlsym", dlsym_version));
  return known_libc_dlsym;
}

Dlsym* next_dlsym() {
  if (!known_next_dlsym) known_next_dlsym = reinterpret_cast<Dlsym*>(libc_dlsym()(RTLD_NEXT, "dlsym"));
  return known_next_dlsym;
}

bool is_named(const char* path, const char* library) {
  const char* const slash = std::strrchr(path, '/');
  return std::strncmp(slash ? slash + 1 : path, library, std::strlen(library)) == 0;
}

const char* loaded_path(const char* library) {
  const char* path = nullptr;
  return any_object([&](const LoadedObject& object) { return is_named(path = object.path, library); })
             ? path
             : nullptr;
}

void keep_loaded(const char* library) {
  const ErrnoGuard keep_errno;
  open_loaded(loaded_path(library));
}

void* find_in_library(const char* library, const char* name) {
  void* found = nullptr;
  any_object([&](const LoadedObject& object) {
    if (is_named(object.path, library)) found = object.function(name);
    return found != nullptr;
  });
  return found;
}

void* only_definition_of(const char* name) {
  void* found = nullptr;
  int definitions = 0;
  any_object([&](const LoadedObject& object) {
    if (object.definition_of(name) && ++definitions == 1) found = object.function(name);
    return definitions > 1;
  });
  return definitions == 1 ? found : nullptr;
}

void* find_in_scope_of(const void* caller, const char* name) {
  void* found = without_error(next_dlsym()(RTLD_DEFAULT, name));
  void* const own_scope = found ? nullptr : open_loaded(path_at(caller));
  if (!own_scope) return found;
  found = without_error(next_dlsym()(own_scope, name));
  dlclose(own_scope);
  return found;
}

const char* path_at(const void* address) {
  const char* path = nullptr;
  return any_object([&](const LoadedObject& object) { return path = object.path, object.holds(address); })
             ? path
             : "";
}

bool is_code(const void* address) {
  return any_object([&](const LoadedObject& object) {
    const auto* const segment = object.segment_at(reinterpret_cast<Word>(address));
    return segment && (segment->p_flags & PF_X) != 0;
  });
}

bool is_loaded_after(const void* later, const void* earlier) {
  bool has_passed = false;
  return any_object([&](const LoadedObject& object) {
    return std::exchange(has_passed, has_passed || object.holds(earlier)) && object.holds(later);
  });
}

}  // namespace copyplan::intercept
