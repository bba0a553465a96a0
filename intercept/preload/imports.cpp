// Hooks the calls of programs and libraries that are linked to a driver. Exporting the drivers' names would
// capture every reference to them, a variable of that name or another vendor's function too. So the loader
// binds each as it would have, and those that came to a driver are then redirected in the object's own
// tables.
#include <dlfcn.h>
#include <sys/mman.h>
#include <unistd.h>

#include "intercept/lock_free.hpp"
#include "intercept/preload/hook.hpp"
#include "intercept/preload/loaded_object.hpp"
#include "intercept/preload/process.hpp"
#include "intercept/preload/symbols.hpp"

namespace copyplan::intercept {
namespace {

// A word that the loader fills with the address of a function that has a hook.
struct Import {
  Match match;
  const char* name;
  void** slot;
  bool may_be_lazy;
};
using ImportVisitor = FunctionRef<void(const LoadedObject&, const Import&)>;

// LoadedObject::loads when all objects were last seen to be hooked.
constinit std::atomic<std::uint64_t> hooked_loads{};

// Visits the name of each function that the object refers to, the word that holds its address, and whether
// that may be bound lazily.
template <class Visit>
void visit_references(const LoadedObject& object, Visit visit) {
  const auto* const symbols = object.table<ElfW(Sym)>(DT_SYMTAB);
  const auto* const names = object.table<char>(DT_STRTAB);
  if (!symbols || !names) return;
  const auto visit_all = [&](long start, long size, Word skipped) {
    const std::span all{object.table<ElfW(Rela)>(start), object.entry(size) / sizeof(ElfW(Rela))};
    for (const ElfW(Rela) & relocation : all.subspan(std::min(skipped, all.size()))) {
      const ElfW(Sym)& symbol = symbols[ELF64_R_SYM(relocation.r_info)];
      const int type = ELF64_ST_TYPE(symbol.st_info);
      if ((type == STT_FUNC || type == STT_NOTYPE) && relocation.r_addend == 0)
        visit(names + symbol.st_name, from_word<void**>(object.bias + relocation.r_offset),
              start == DT_JMPREL);
    }
  };
  visit_all(DT_RELA, DT_RELASZ, object.entry(DT_RELACOUNT));
  visit_all(DT_JMPREL, DT_PLTRELSZ, 0);
}

bool is_data(const LoadedObject& object, void** slot) {
  const auto* const segment = object.segment_at(to_word(slot));
  return segment && (segment->p_flags & PF_W) != 0;
}

void visit_imports(const LoadedObject& object, ImportVisitor visit) {
  visit_references(object, [&](const char* name, void** slot, bool may_be_lazy) {
    const Match match = match_symbol(name);
    if (match.hook && is_data(object, slot) && !is_named(object.path, match.api->library))
      visit(object, {match, name, slot, may_be_lazy});
  });
}

bool overwrite(const LoadedObject& object, void** slot, void* function) {
  // The loader has protected each whole page of this segment.
  const auto page_bytes = static_cast<Word>(getpagesize());
  const bool is_protected = object.segment_at(to_word(slot) | (page_bytes - 1), PT_GNU_RELRO) != nullptr;
  void* const page = from_word<void*>(to_word(slot) & -page_bytes);
  if (is_protected && mprotect(page, page_bytes, PROT_READ | PROT_WRITE) != 0) return false;
  *slot = function;
  if (is_protected) mprotect(page, page_bytes, PROT_READ);
  return true;
}

std::uint64_t loads_so_far() {
  std::uint64_t loads = 0;
  any_object([&](const LoadedObject& first) { return loads = first.loads, true; });
  return loads;
}

// Visits the imports of the objects that may not be hooked yet, which are the last of the list. It fails if
// another object has been loaded since the count was `loads`.
bool visit_new_imports(std::uint64_t loads, ImportVisitor visit) {
  bool is_current = false;
  any_object([&](const LoadedObject& first) {
    is_current = first.loads == loads;
    std::uint64_t left = 0;
    any_object([&](const LoadedObject& /*any*/) { return ++left, false; });
    const std::uint64_t added = is_current ? loads - hooked_loads : 0;
    any_object([&](const LoadedObject& object) {
      if (left-- <= added) visit_imports(object, visit);
      return false;
    });
    return true;
  });
  return is_current;
}

void hook_import(const LoadedObject& object, const Import& import) {
  void* const bound = *import.slot;
  // Until its first call, a lazy slot points to a stub in its own object.
  const bool is_stub = object.holds(bound) && bound != object.function(import.name);
  void* const hooked = !is_stub             ? wrapper_for(import.match, bound)
                       : import.may_be_lazy ? lazy_wrapper(import.match, import.name, import.slot)
                                            : bound;
  if (hooked != bound && !overwrite(object, import.slot, hooked)) suspend_staging_for_good();
}

// For a program whose objects all lack the start-up code below.
[[gnu::constructor]] void hook_first_objects() { hook_new_objects(); }

}  // namespace

void hook_new_objects() {
  if (!is_active()) return;
  const ErrnoGuard keep_errno;
  for (std::uint64_t loads = 0; (loads = loads_so_far()) > hooked_loads;) {
    // This waits for any other thread's dlopen, so all the objects that were counted are relocated.
    Dl_info unused{};
    dladdr(&hooked_loads, &unused);
    if (visit_new_imports(loads, [](const auto&... import) { hook_import(import ...); }))
      raise_to(hooked_loads, loads);
  }
}

void redirect_calls(const char* library, const char* function, void* replacement) {
  any_object([&](const LoadedObject& object) {
    if (!is_named(object.path, library)) return false;
    visit_references(object, [&](const char* name, void** slot, bool /*may_be_lazy*/) {
      if (std::strcmp(name, function) == 0 && is_data(object, slot)) overwrite(object, slot, replacement);
    });
    return false;
  });
}

bool are_all_objects_hooked() {
  const std::uint64_t loads = loads_so_far();
  if (loads <= hooked_loads) return true;
  bool has_imports = false;
  if (!visit_new_imports(loads, [&](const auto&... /*import*/) { has_imports = true; }) || has_imports)
    return false;
  raise_to(hooked_loads, loads);
  return true;
}

// The start-up code that the linker puts into most objects calls this function if it exists, once all the
// objects of a dlopen are relocated and before their constructors run. A program that is built for gprof has
// one of its own.
// NOLINTNEXTLINE(bugprone-reserved-identifier, readability-identifier-naming)
extern "C" [[gnu::visibility("default")]] void __gmon_start__() {
  hook_new_objects();
  const void* const caller = __builtin_return_address(0);
  std::array<const HookedApi*, 2> used{};
  any_object([&](const LoadedObject& object) {
    if (!object.holds(caller)) return false;
    visit_imports(object, [&](const auto& /*object*/, const Import& import) {
      used[import.match.api == &cuda_api() ? 0 : 1] = import.match.api;
    });
    return true;
  });
  for (const HookedApi* api : used) {
    if (api) keep_loaded(api->library);
  }
}

}  // namespace copyplan::intercept
