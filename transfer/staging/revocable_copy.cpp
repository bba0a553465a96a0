#include "transfer/staging/revocable_copy.hpp"

#include "transfer/staging/routines.hpp"

// Sanitizers cannot see into assembly, so their builds copy in the ordinary way.
#if !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__)

#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <utility>

// From 2.35, glibc registers an rseq area for each thread, and tells its place through these. They are weak,
// so that one build serves older versions too. NOLINTBEGIN(bugprone-reserved-identifier,
// readability-identifier-naming)
extern "C" [[gnu::weak]] const std::ptrdiff_t __rseq_offset;
extern "C" [[gnu::weak]] const unsigned __rseq_size;
// NOLINTEND(bugprone-reserved-identifier, readability-identifier-naming)

namespace copyplan {
namespace {

// The kernel's interface, which older headers lack.
#ifdef __x86_64__
constexpr std::uint32_t abort_signature = 0x53053053;
#else
constexpr std::uint32_t abort_signature = 0xd428bc00;
#endif
enum Membarrier { restart_sequences = 1 << 7, allow_restarting_sequences = 1 << 8 };

struct alignas(32) RseqArea {
  std::uint32_t cpu_at_start = 0;
  std::int32_t cpu = -1;
  std::uint64_t running_sequence = 0;
};

bool membarrier(Membarrier command) { return syscall(SYS_membarrier, command, 0, 0) == 0; }

std::atomic<bool> kernel_can_restart{false};
// A thread has one area at most, and a library such as TCMalloc may have registered its own.
std::atomic<bool> a_thread_has_no_area{false};

RseqArea& area_of_this_thread() {
  if (&__rseq_size != nullptr && __rseq_size > 0)
    return *reinterpret_cast<RseqArea*>(static_cast<char*>(__builtin_thread_pointer()) + __rseq_offset);
  // glibc frees a thread's variables only after it has ended, so this need not be unregistered.
  thread_local RseqArea own;
  thread_local bool tried = false;
  if (!std::exchange(tried, true) && syscall(SYS_rseq, &own, sizeof own, 0, abort_signature) != 0) {
    a_thread_has_no_area = true;
    // Either whoever revokes a claim sees that, or this thread sees the claim revoked.
    std::atomic_thread_fence(std::memory_order_seq_cst);
  }
  return own;
}

constexpr Bytes sequence_bytes = 16 * KiB;

#ifdef __x86_64__

// clang-format off

// Runs `body` if the claim stands. A thread that is interrupted between 1 and 2 resumes at 4, so the body must
// leave its inputs alone. 3 describes that to the kernel.
#define COPYPLAN_SEQUENCE(body)                                                                            \
  asm volatile(".pushsection .data.rel.ro, \"aw\"; .balign 32\n"                                           \
               "3: .long 0, 0; .quad 1f, 2f - 1f, 4f; .popsection\n"                                       \
               "jmp 4f; .long %c[signature]\n"                                                             \
               "4: lea 3b(%%rip), %%rax; mov %%rax, %[sequence]\n"                                         \
               "1: cmp %[held], %[state]; jne 2f\n" body "2:\n"                                            \
               : [sequence] "=m"(area_of_this_thread().running_sequence)                                   \
               : [state] "m"(claim.state), [held] "r"(claim.held), [to] "r"(to), [from] "r"(from),         \
                 [end] "r"(end), [signature] "i"(abort_signature)                                          \
               : "rax", "rcx", "rsi", "rdi", "xmm0", "xmm1", "cc", "memory")

// Moves the lines at these offsets, then steps on, until it reaches `end`.
#define COPYPLAN_LINES(offsets, step, line)                                                                \
  COPYPLAN_SEQUENCE("xor %%eax, %%eax\n"                                                                   \
                    "5:\n.irp at, " offsets "\n"                                                           \
                    "prefetcht1 16384+\\at(%[from],%%rax)\n" line "\n.endr\n"                              \
                    "add $" step ", %%rax; cmp %[end], %%rax; jb 5b; vzeroupper\n")

// Four lanes side by side, as in routines.cpp, or one line after another.
#define COPYPLAN_ROUTINE(name, line)                                                                       \
  void name(std::byte* to, const std::byte* from, Bytes size, const CopyClaim& claim) {                    \
    const Bytes end = size == sequence_bytes ? 4 * KiB : size;                                             \
    if (size == sequence_bytes) {                                                                          \
      COPYPLAN_LINES("0, 64, 4096, 4160, 8192, 8256, 12288, 12352", "128", line);                          \
    } else {                                                                                               \
      COPYPLAN_LINES("0", "64", line);                                                                     \
    }                                                                                                      \
  }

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

#else

// clang-format off

// Copies lines with `store`, and then single bytes, if the claim stands. The labels are as on x86-64.
#define COPYPLAN_ROUTINE(name, store)                                                                      \
  void name(std::byte* to, const std::byte* from, Bytes size, const CopyClaim& claim) {                    \
    asm volatile(".pushsection .data.rel.ro, \"aw\"; .balign 32\n"                                         \
                 "3: .long 0, 0; .quad 1f, 2f - 1f, 4f; .popsection\n"                                     \
                 "b 4f; .inst %c[signature]\n"                                                             \
                 "4: adrp x9, 3b; add x9, x9, :lo12:3b; str x9, %[sequence]\n"                             \
                 "1: ldr x9, %[state]; cmp x9, %[held]; b.ne 2f\n"                                         \
                 "mov x9, %[to]; mov x10, %[from]; subs x11, %[size], 64; b.lo 6f\n"                       \
                 "5: ldp q0, q1, [x10]; ldp q2, q3, [x10, 32]; add x10, x10, 64\n"                         \
                 store " q0, q1, [x9]; " store " q2, q3, [x9, 32]; add x9, x9, 64\n"                       \
                 "subs x11, x11, 64; b.hs 5b\n"                                                            \
                 "6: adds x11, x11, 64; b.eq 2f\n"                                                         \
                 "7: ldr b0, [x10], 1; str b0, [x9], 1; subs x11, x11, 1; b.ne 7b\n"                       \
                 "2:\n"                                                                                    \
                 : [sequence] "=Q"(area_of_this_thread().running_sequence)                                 \
                 : [state] "Q"(claim.state), [held] "r"(claim.held), [to] "r"(to), [from] "r"(from),       \
                   [size] "r"(size), [signature] "i"(abort_signature)                                      \
                 : "x9", "x10", "x11", "v0", "v1", "v2", "v3", "cc", "memory");                            \
  }

COPYPLAN_ROUTINE(sequence_cached, "stp")
COPYPLAN_ROUTINE(sequence_neon, "stnp")

// clang-format on

auto sequence_of(Routine routine) { return routine == Routine::streaming ? sequence_neon : sequence_cached; }

#endif

}  // namespace

void enable_revocation() {
  if (!membarrier(allow_restarting_sequences)) return;
  area_of_this_thread();  // If this thread can have none, the helpers are not asked to try.
  kernel_can_restart = true;
}

bool revocation_enabled() { return kernel_can_restart && !a_thread_has_no_area; }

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

bool stop_revoked_copies() { return !a_thread_has_no_area && membarrier(restart_sequences); }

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
