#include "intercept/preload/symbols.hpp"

#include <dlfcn.h>
#include <link.h>

#include <array>
#include <atomic>
#include <climits>
#include <cstring>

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

Dl_info object_at(const void* address) {
  Dl_info object{};
  return dladdr(address, &object) != 0 ? object : Dl_info{};
}

const link_map* link_map_at(const void* address) {
  Dl_info object{};
  void* map = nullptr;
  return dladdr1(address, &object, &map, RTLD_DL_LINKMAP) != 0 ? static_cast<link_map*>(map) : nullptr;
}

bool is_named(const char* path, const char* library) {
  const char* const slash = std::strrchr(path, '/');
  return std::strncmp(slash ? slash + 1 : path, library, std::strlen(library)) == 0;
}

void* without_error(void* found) {
  if (!found) dlerror();
  return found;
}

void* keep_loaded(const char* path) { return without_error(dlopen(path, RTLD_LAZY | RTLD_NOLOAD)); }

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

void* find_after_us(const char* name) {
  const KeptErrno kept;
  void* const found = without_error(libc_dlsym()(RTLD_NEXT, name));
  if (found) keep_loaded(object_at(found).dli_fname);
  return found;
}

void* find_in_library(const char* library, const char* name) {
  const KeptErrno kept;
  struct Search {
    const char* library;
    std::array<char, PATH_MAX> path;
  } search{library, {}};
  // Opening it from inside the walk would take the loader's locks in the wrong order.
  const auto visit = [](dl_phdr_info* object, std::size_t /*size*/, void* data) {
    auto& wanted = *static_cast<Search*>(data);
    if (!is_named(object->dlpi_name, wanted.library)) return 0;
    std::strncpy(wanted.path.data(), object->dlpi_name, wanted.path.size() - 1);
    return 1;
  };
  void* const handle = dl_iterate_phdr(visit, &search) != 0 ? keep_loaded(search.path.data()) : nullptr;
  return handle ? without_error(libc_dlsym()(handle, name)) : nullptr;
}

bool lies_in(const char* library, const void* address) {
  const char* const path = object_at(address).dli_fname;
  return path && is_named(path, library);
}

bool is_ours(const void* address) {
  return object_at(address).dli_fbase == object_at(&known_libc_dlsym).dli_fbase;
}

// The walk needs no lock, as none of those is ever unloaded.
bool comes_before_us(const void* address) {
  const link_map* const wanted = link_map_at(address);
  for (const link_map* map = link_map_at(&known_libc_dlsym); map; map = map->l_prev) {
    if (wanted && map->l_prev == wanted) return true;
  }
  return false;
}

const char* our_path() { return object_at(&known_libc_dlsym).dli_fname; }

}  // namespace copyplan::intercept
