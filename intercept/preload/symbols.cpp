#include "intercept/preload/symbols.hpp"

#include <dlfcn.h>
#include <link.h>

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

template <class Detail>
const Detail* detail_at(const void* address, int which) {
  Dl_info object{};
  void* detail = nullptr;
  return dladdr1(address, &object, &detail, which) != 0 ? static_cast<Detail*>(detail) : nullptr;
}

const ElfW(Sym) * symbol_at(const void* address) { return detail_at<ElfW(Sym)>(address, RTLD_DL_SYMENT); }
const link_map* object_at(const void* address) { return detail_at<link_map>(address, RTLD_DL_LINKMAP); }

bool is_named(const char* path, const char* library) {
  const char* const slash = std::strrchr(path, '/');
  return std::strncmp(slash ? slash + 1 : path, library, std::strlen(library)) == 0;
}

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

const char* loaded_path(const char* library) {
  const auto visit = [](dl_phdr_info* object, std::size_t /*size*/, void* data) {
    const char*& name = *static_cast<const char**>(data);
    if (!is_named(object->dlpi_name, name)) return 0;
    name = object->dlpi_name;
    return 1;
  };
  return dl_iterate_phdr(visit, static_cast<void*>(&library)) != 0 ? library : nullptr;
}

void* find_in_library(const char* library, const char* name) {
  const KeptErrno kept;
  void* const handle = open_loaded(loaded_path(library));
  return handle ? without_error(libc_dlsym()(handle, name)) : nullptr;
}

void* find_in_scope_of(const void* caller, const char* name, Dlsym* look_up) {
  void* found = without_error(look_up(RTLD_DEFAULT, name));
  // A program that is not position-independent lists its own stub for each function whose address it takes.
  if (const auto* const symbol = symbol_at(found); symbol && symbol->st_shndx == SHN_UNDEF)
    found = without_error(libc_dlsym()(RTLD_NEXT, name));
  void* const own_scope = found ? nullptr : open_loaded(path_at(caller));
  if (!own_scope) return found;
  found = without_error(look_up(own_scope, name));
  dlclose(own_scope);
  return found;
}

const char* path_at(const void* address) {
  const link_map* const object = object_at(address);
  return object ? object->l_name : "";
}

bool lies_in(const char* library, const void* address) { return is_named(path_at(address), library); }

bool is_variable(const void* address) {
  const auto* const symbol = symbol_at(address);
  return !object_at(address) || (symbol && ELF64_ST_TYPE(symbol->st_info) == STT_OBJECT);
}

bool is_loaded_after(const void* later, const void* earlier) {
  const link_map* const wanted = object_at(later);
  for (const link_map* object = object_at(earlier); object && wanted; object = object->l_next) {
    if (object->l_next == wanted) return true;
  }
  return false;
}

}  // namespace copyplan::intercept
