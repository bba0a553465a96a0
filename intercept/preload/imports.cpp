// Hooks the calls of programs and libraries that are linked to a driver. Exporting the drivers' names would
// capture every reference to them, a variable of that name or another vendor's function too. So the loader
// binds each as it would have, and those that came to a driver are then redirected in the object's own
// tables.
#include <link.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>

#include "intercept/preload/hook.hpp"
#include "intercept/preload/process.hpp"
#include "intercept/preload/symbols.hpp"

namespace copyplan::intercept {
namespace {

class LoadedObject {
 public:
  explicit LoadedObject(const dl_phdr_info& info)
      : bias_{info.dlpi_addr}, segments_{info.dlpi_phdr, info.dlpi_phnum} {}
  LoadedObject() = default;

  const ElfW(Phdr) * segment_at(Word address, unsigned type = PT_LOAD) const {
    const auto found = std::ranges::find_if(segments_, [&](const ElfW(Phdr) & segment) {
      return segment.p_type == type && address - (bias_ + segment.p_vaddr) < segment.p_memsz;
    });
    return found == segments_.end() ? nullptr : &*found;
  }

  void hook_imports() const {
    const auto* const symbols = table<ElfW(Sym)>(DT_SYMTAB);
    const auto* const names = table<char>(DT_STRTAB);
    if (!symbols || !names) return;
    const auto hook_all = [&](long start, long size, Word skipped) {
      const std::span all{table<ElfW(Rela)>(start), entry(size) / sizeof(ElfW(Rela))};
      for (const ElfW(Rela) & relocation : all.subspan(std::min(skipped, all.size()))) {
        const ElfW(Sym)& symbol = symbols[ELF64_R_SYM(relocation.r_info)];
        const int type = ELF64_ST_TYPE(symbol.st_info);
        if ((type == STT_FUNC || type == STT_NOTYPE) && relocation.r_addend == 0)
          hook_slot(bias_ + relocation.r_offset, names + symbol.st_name, start == DT_JMPREL);
      }
    };
    hook_all(DT_RELA, DT_RELASZ, entry(DT_RELACOUNT));
    hook_all(DT_JMPREL, DT_PLTRELSZ, 0);
  }

 private:
  Word entry(long tag) const {
    const auto segment = std::ranges::find(segments_, PT_DYNAMIC, &ElfW(Phdr)::p_type);
    if (segment == segments_.end()) return 0;
    const auto* found = reinterpret_cast<const ElfW(Dyn)*>(bias_ + segment->p_vaddr);
    while (found->d_tag != tag && found->d_tag != DT_NULL) ++found;
    return found->d_tag == tag ? found->d_un.d_val : 0;
  }

  // The loader makes these absolute, except where they are read-only.
  template <class Row>
  const Row* table(long tag) const {
    const Word address = entry(tag);
    return reinterpret_cast<const Row*>(address != 0 && address < bias_ ? bias_ + address : address);
  }

  void hook_slot(Word address, const char* name, bool may_be_lazy) const {
    const Match match = match_symbol(name);
    const auto* const segment = match.hook ? segment_at(address) : nullptr;
    if (!segment || (segment->p_flags & PF_W) == 0) return;
    void*& slot = *reinterpret_cast<void**>(address);
    if (lies_in(match.api->library, &slot)) return;
    // Until its first call, a lazy slot points back into its own object.
    const bool is_own = segment_at(reinterpret_cast<Word>(slot)) != nullptr;
    void* const hooked = !is_own       ? stand_in_for(match, slot)
                         : may_be_lazy ? lazy_stand_in(match, name, slot)
                                       : slot;
    if (hooked == slot) return;
    // The loader has protected each whole page of this segment.
    const auto page_bytes = static_cast<Word>(getpagesize());
    const bool is_protected = segment_at(address | (page_bytes - 1), PT_GNU_RELRO) != nullptr;
    void* const page = reinterpret_cast<void*>(address & -page_bytes);
    if (is_protected && mprotect(page, page_bytes, PROT_READ | PROT_WRITE) != 0) return suspend_staging();
    slot = hooked;
    if (is_protected) mprotect(page, page_bytes, PROT_READ);
  }

  Word bias_ = 0;
  std::span<const ElfW(Phdr)> segments_;
};

// The work is done after the walk, since it takes the loader's other lock.
bool hook_first_where(FunctionRef<bool(const LoadedObject&)> is_wanted) {
  LoadedObject object;
  auto visit = [&](const dl_phdr_info& info) { return is_wanted(object = LoadedObject{info}); };
  const auto call = [](dl_phdr_info* info, std::size_t /*size*/, void* data) {
    return (*static_cast<decltype(visit)*>(data))(*info) ? 1 : 0;
  };
  const KeptErrno kept;
  if (!is_active() || dl_iterate_phdr(call, &visit) == 0) return false;
  object.hook_imports();
  return true;
}

// For the objects that a program starts with, some of which may lack the start-up code below.
[[gnu::constructor]] void hook_first_objects() {
  for (int index = 0;; ++index) {
    int seen = 0;
    if (!hook_first_where([&](const LoadedObject& /*any*/) { return seen++ == index; })) return;
  }
}

}  // namespace

// The start-up code that the linker puts into every object calls this function if it exists, once the object
// is relocated and before its constructors run. Only a program that is built for gprof has one of its own.
// NOLINTNEXTLINE(bugprone-reserved-identifier, readability-identifier-naming)
extern "C" [[gnu::visibility("default")]] void __gmon_start__() {
  const auto caller = reinterpret_cast<Word>(__builtin_return_address(0));
  hook_first_where([&](const LoadedObject& object) { return object.segment_at(caller) != nullptr; });
}

}  // namespace copyplan::intercept
