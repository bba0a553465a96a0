#include "transfer/staging/revocable_copy.hpp"

#include "transfer/staging/routines.hpp"

// Sanitizers cannot see into assembly, so their builds copy in the ordinary way.
#if defined(__x86_64__) && __has_include(<sys/rseq.h>) && !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__)

#include <linux/membarrier.h>
#include <sys/rseq.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>

namespace copyplan {
namespace {

std::atomic<bool> revocation_is_on{false};

bool membarrier(int command) { return syscall(SYS_membarrier, command, 0, 0) == 0; }

auto& running_sequence() {
  return reinterpret_cast<rseq*>(static_cast<char*>(__builtin_thread_pointer()) + __rseq_offset)->rseq_cs;
}

static_assert(RSEQ_SIG == 0x53053053);

// clang-format off

// Runs `body` if the claim stands. A thread that is interrupted between 1 and 2 resumes at 4, so the body must
// leave its inputs alone. 3 describes that to the kernel.
#define COPYPLAN_SEQUENCE(body)                                                                            \
  asm volatile(".pushsection .data.rel.ro, \"aw\"; .balign 32\n"                                           \
               "3: .long 0, 0; .quad 1f, 2f - 1f, 4f; .popsection\n"                                       \
               "jmp 4f; .long 0x53053053\n"                                                                \
               "4: lea 3b(%%rip), %%rax; mov %%rax, %[sequence]\n"                                         \
               "1: cmp %[held], %[state]; jne 2f\n" body "2:\n"                                            \
               : [sequence] "=m"(running_sequence())                                                       \
               : [state] "m"(claim.state), [held] "r"(claim.held), [to] "r"(to), [from] "r"(from),         \
                 [end] "r"(end)                                                                            \
               : "rax", "rcx", "rsi", "rdi", "xmm0", "xmm1", "cc", "memory")

// Moves the lines at these offsets, then steps on, until it reaches `end`.
#define COPYPLAN_LINES(offsets, step, line)                                                                \
  COPYPLAN_SEQUENCE("xor %%eax, %%eax\n"                                                                   \
                    "5:\n.irp at, " offsets "\n"                                                           \
                    "prefetcht1 16384+\\at(%[from],%%rax)\n" line "\n.endr\n"                              \
                    "add $" step ", %%rax; cmp %[end], %%rax; jb 5b; vzeroupper\n")

// Four pages side by side, as in routines.cpp, or one line after another.
#define COPYPLAN_ROUTINE(name, line)                                                                       \
  void name(std::byte* to, const std::byte* from, Bytes size, const CopyClaim& claim) {                    \
    const Bytes end = size == sequence_bytes ? 4 * KiB : size;                                             \
    if (size == sequence_bytes) {                                                                          \
      COPYPLAN_LINES("0, 64, 4096, 4160, 8192, 8256, 12288, 12352", "128", line);                          \
    } else {                                                                                               \
      COPYPLAN_LINES("0", "64", line);                                                                     \
    }                                                                                                      \
  }

constexpr Bytes sequence_bytes = 16 * KiB;

COPYPLAN_ROUTINE(sequence_avx2,
                 "vmovdqu \\at(%[from],%%rax), %%ymm0; vmovdqu 32+\\at(%[from],%%rax), %%ymm1\n"
                 "vmovntdq %%ymm0, \\at(%[to],%%rax); vmovntdq %%ymm1, 32+\\at(%[to],%%rax)")
COPYPLAN_ROUTINE(sequence_avx512,
                 "vmovdqu64 \\at(%[from],%%rax), %%zmm0; vmovntdq %%zmm0, \\at(%[to],%%rax)")
COPYPLAN_ROUTINE(sequence_demoting,
                 "vmovdqu64 \\at(%[from],%%rax), %%zmm0; vmovdqa64 %%zmm0, \\at(%[to],%%rax)\n"
                 "cldemote \\at(%[to],%%rax)")

void sequence_cached(std::byte* to, const std::byte* from, Bytes end, const CopyClaim& claim) {
  COPYPLAN_SEQUENCE("mov %[to], %%rdi; mov %[from], %%rsi; mov %[end], %%rcx; rep movsb\n");
}

// clang-format on

auto sequence_of(Routine routine) {
  if (routine == Routine::memcpy || !cpu_has(routine)) return sequence_cached;
  if (routine == Routine::demoting) return sequence_demoting;
  if (__builtin_cpu_supports("avx512f")) return sequence_avx512;
  return __builtin_cpu_supports("avx2") ? sequence_avx2 : sequence_cached;
}

}  // namespace

void enable_revocation() {
  revocation_is_on = __rseq_size > 0 && membarrier(MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED_RSEQ);
}

bool revocation_enabled() { return revocation_is_on.load(std::memory_order_relaxed); }

void copy_revocably(Routine routine, std::byte* to, const std::byte* from, Bytes size,
                    const CopyClaim& claim) {
  constexpr Bytes line = 64;
  const auto lines = sequence_of(routine);
  for (Bytes done = 0; done < size && claim.state.load(std::memory_order_relaxed) == claim.held;) {
    // Only whole lines are streamed.
    const Bytes left = size - done;
    const Bytes head = -reinterpret_cast<std::uintptr_t>(to + done) % line;
    const bool partial = head > 0 || left < line;
    const Bytes part = head > 0  ? std::min(head, left)
                       : partial ? left
                                 : std::min(left - left % line, sequence_bytes);
    (partial ? sequence_cached : lines)(to + done, from + done, part, claim);
    done += part;
    claim.progress.store(static_cast<std::uint32_t>(done), std::memory_order_relaxed);
  }
}

bool stop_revoked_copies() { return membarrier(MEMBARRIER_CMD_PRIVATE_EXPEDITED_RSEQ); }

}  // namespace copyplan

#else

namespace copyplan {

void enable_revocation() {}
bool revocation_enabled() { return false; }
bool stop_revoked_copies() { return false; }

void copy_revocably(Routine routine, std::byte* to, const std::byte* from, Bytes size,
                    const CopyClaim& /*claim*/) {
  function_of(routine)(to, from, size);
}

}  // namespace copyplan

#endif
