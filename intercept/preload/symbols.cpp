#include "intercept/preload/symbols.hpp"

#include <dlfcn.h>
#include <pthread.h>
#include <unistd.h>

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

// A child that is forked during dl_iterate_phdr finds its lock taken for ever, so forks and our walks take
// turns.
constinit std::atomic<int> walks{};
constinit std::atomic<int> forks{};
[[gnu::tls_model("initial-exec")]] constinit thread_local int has_its_turn = 0;

// The other side may be waiting for a lock that this thread holds, so the wait has a limit of about a second.
void take_turn(std::atomic<int>& ours, const std::atomic<int>& theirs, bool gives_way) {
  ++ours;
  for (int naps = 0; has_its_turn == 0 && theirs > 0 && naps < 10'000; ++naps) {
    const ErrnoGuard keep_errno;
    int cancel_state = 0;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
    ours -= gives_way ? 1 : 0;
    usleep(50);
    ours += gives_way ? 1 : 0;
    pthread_setcancelstate(cancel_state, nullptr);
  }
  ++has_its_turn;
}

[[gnu::constructor]] void keep_forks_out_of_walks() {
  pthread_atfork([] { take_turn(forks, walks, false); }, [] { --has_its_turn, --forks; },
                 [] { walks = --has_its_turn, forks = 0; });
}

}  // namespace

bool any_object(FunctionRef<bool(const LoadedObject&)> is_wanted) {
  const auto visit = [](dl_phdr_info* info, std::size_t /*size*/, void* data) {
    return (*static_cast<decltype(is_wanted)*>(data))(LoadedObject{*info}) ? 1 : 0;
  };
  take_turn(walks, forks, true);
  const bool found = dl_iterate_phdr(visit, &is_wanted) != 0;
  --has_its_turn;
  --walks;
  return found;
}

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

void* certain_definition_of(const char* name, const void* slot) {
  void* found = nullptr;
  int definitions = 0;
  int objects = 0;
  bool is_the_programs = false;
  bool is_the_drivers = false;
  any_object([&](const LoadedObject& object) {
    if (objects++ == 0) is_the_programs = object.holds(slot);
    // WSL2's driver passes its calls on to a library of this name, which no other object is linked to.
    if (is_the_drivers && is_named(object.path, "libcuda.so.1.1")) return false;
    if (object.definition_of(name) && ++definitions == 1) {
      found = object.function(name);
      is_the_drivers = is_named(object.path, "libcuda.so");
    }
    // The program's own scope is the libraries that it started with, in the order of loading.
    return definitions > (is_the_programs ? 0 : 1);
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
