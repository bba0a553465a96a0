#include <dlfcn.h>

#include "intercept/preload/hook.hpp"
#include "intercept/preload/symbols.hpp"

namespace copyplan::intercept {
namespace {

// Comes back in two registers.
struct Answer {
  void* address;
  Dlsym* ask;  // If set, the look-up is handed to it.
};

// Null if only the real dlsym can tell.
void* definition_for(void* handle, const char* name, const void* caller) {
  if (handle != RTLD_DEFAULT && handle != RTLD_NEXT) return next_dlsym()(handle, name);
  void* const first = find_in_scope_of(caller, name);
  return handle == RTLD_DEFAULT || is_loaded_after(first, caller) ? first : nullptr;
}

}  // namespace

extern "C" [[gnu::used]] Answer copyplan_answer_dlsym(void* handle, const char* name, const void* caller) {
  const ErrnoGuard keep_errno;
  const Match match = match_symbol(name);
  // Under WSL2 the driver looks its functions up in a second library. A hook between the two would see the
  // program's calls twice, and would take our own calls for the program's.
  const bool is_hooked = match.hook && !is_named(path_at(caller), match.api->library);
  void* const found = is_hooked ? definition_for(handle, name, caller) : nullptr;
  if (found) keep_loaded(match.api->library);
  // A module without the usual start-up code is hooked before its caller learns where its functions are.
  if (handle != RTLD_DEFAULT && handle != RTLD_NEXT) hook_new_objects();
  return found ? Answer{wrapper_for(match, found), nullptr} : Answer{nullptr, next_dlsym()};
}

}  // namespace copyplan::intercept

// The real dlsym takes the scope of RTLD_NEXT and RTLD_DEFAULT from its return address, so it must be jumped
// to. No compiler promises that at every level of optimisation.
#if defined(__x86_64__)
__asm__(R"(
  .pushsection .text
  .globl dlsym
  .type dlsym, @function
  .p2align 4
dlsym:
  .cfi_startproc
  endbr64
  sub $24, %rsp
  .cfi_adjust_cfa_offset 24
  mov %rdi, (%rsp)
  mov %rsi, 8(%rsp)
  mov 24(%rsp), %rdx
  call copyplan_answer_dlsym
  mov (%rsp), %rdi
  mov 8(%rsp), %rsi
  add $24, %rsp
  .cfi_adjust_cfa_offset -24
  test %rdx, %rdx
  jz 1f
  jmp *%rdx
1:
  ret
  .cfi_endproc
  .size dlsym, . - dlsym
  .popsection
)");
#elif defined(__aarch64__)
__asm__(R"(
  .pushsection .text
  .globl dlsym
  .type dlsym, %function
  .p2align 4
dlsym:
  .cfi_startproc
  hint 34  // bti c
  stp x29, x30, [sp, -32]!
  .cfi_def_cfa_offset 32
  .cfi_offset x29, -32
  .cfi_offset x30, -24
  mov x29, sp
  stp x0, x1, [sp, 16]
  mov x2, x30
  bl copyplan_answer_dlsym
  mov x16, x1
  cbz x16, 1f
  ldp x0, x1, [sp, 16]
1:
  ldp x29, x30, [sp], 32
  .cfi_restore x29
  .cfi_restore x30
  .cfi_def_cfa_offset 0
  cbz x16, 2f
  br x16
2:
  ret
  .cfi_endproc
  .size dlsym, . - dlsym
  .popsection
)");
#else
#error "dlsym has no wrapper for this architecture"
#endif
