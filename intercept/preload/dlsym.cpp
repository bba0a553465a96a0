#include <dlfcn.h>

#include "intercept/preload/hook.hpp"
#include "intercept/preload/symbols.hpp"

namespace copyplan::intercept {
namespace {

constexpr std::array hook_tables{cuda_hooks, cuda_look_up_hooks, opencl_hooks, opencl_command_hooks};

// Comes back in two registers.
struct Answer {
  void* address;
  Dlsym* ask;  // If set, the look-up is handed to it.
};

// Not strcmp: a sanitizer replaces that, and is in the middle of looking up the real one.
bool same_name(const char* one, const char* other) {
  for (; *one == *other; ++one, ++other) {
    if (*one == 0) return true;
  }
  return false;
}

Hook* hook_named(const char* name) {
  for (const auto table : hook_tables) {
    for (Hook* const hook : table()) {
      if (same_name(hook->name, name)) return hook;
    }
  }
  return nullptr;
}

// Our export must not pass for a driver that is not there. Looking past it fails, and sets dlerror.
Answer not_found(const Hook& hook) { return {libc_dlsym()(RTLD_NEXT, hook.name), nullptr}; }

Answer answer_for(Hook& hook, void* handle, const void* caller) {
  const Answer handed_on{nullptr, next_dlsym()};
  if (handle == RTLD_NEXT || handle == RTLD_DEFAULT) {
    if (!is_ours(libc_dlsym()(RTLD_DEFAULT, hook.name))) return handed_on;
    // The program and the libraries preloaded before us see the global scope alone. Another caller may have
    // a driver in a scope of its own, which the loader does not show us.
    if (comes_before_us(caller)) return find_after_us(hook.name) ? handed_on : not_found(hook);
    return handle == RTLD_NEXT || hook.behind_export() ? handed_on : not_found(hook);
  }
  void* const found = next_dlsym()(handle, hook.name);
  if (!found) return handed_on;
  if (is_ours(found)) return find_after_us(hook.name) ? handed_on : not_found(hook);
  return {lies_in(hook.library, found) ? hook.stand_in_for(found) : found, nullptr};
}

}  // namespace

extern "C" [[gnu::used]] Answer copyplan_answer_dlsym(void* handle, const char* name, const void* caller) {
  const KeptErrno kept;
  Hook* const hook = hook_named(name);
  return hook ? answer_for(*hook, handle, caller) : Answer{nullptr, next_dlsym()};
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
