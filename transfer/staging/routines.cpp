#include "transfer/staging/routines.hpp"

#include <array>
#include <cstdint>
#include <cstring>

#ifdef __x86_64__
#include <cpuid.h>
#include <immintrin.h>
#endif

namespace copyplan {
namespace {

struct Functions {
  CopyFunction copy;
  GatherFunction gather;
};

template <CopyFunction copy>
void gather_by(std::byte* to, std::span<const CopyPiece> pieces, std::size_t count) {
  // In two stages: with the first alone, the loads still stall, and a gather takes an eighth longer.
  constexpr std::size_t far = 2 * lookahead;
  constexpr std::size_t near = 4;
  for (std::size_t i = 0; i < count; ++i) {
    if (i + far < pieces.size()) prefetch_start<Direction::h2d>(pieces[i + far].host, pieces[i + far].size);
    if (i + near < pieces.size()) {
      prefetch_start<Direction::h2d, Cache::first_level>(pieces[i + near].host, pieces[i + near].size);
    }
    const Bytes size = pieces[i].size;
    copy(to, pieces[i].host, size);
    to += size;
  }
}

void copy_cached(std::byte* to, const std::byte* from, Bytes size) { std::memcpy(to, from, size); }
constexpr Functions cached{copy_cached, gather_by<copy_cached>};

constexpr Bytes line_bytes = 64;

// A core's own prefetcher stops at each 4 KiB boundary. Reading four such lanes side by side keeps more
// misses in flight, and the number in flight is what limits one core's rate.
constexpr Bytes lanes = 4;
constexpr Bytes lane_bytes = 4 * KiB;

template <class Vectors>
void copy_by_lines(std::byte* to, const std::byte* from, Bytes size) {
  // Only whole lines: a partial one would be streamed to memory piecemeal.
  const Bytes head = -reinterpret_cast<std::uintptr_t>(to) % line_bytes;
  if (size < head + 4 * line_bytes) return copy_cached(to, from, size);
  // Even of no bytes, memcpy may claim the line that is about to be streamed.
  if (head > 0) std::memcpy(to, from, head);
  Bytes done = head;
  for (; size - done >= lanes * lane_bytes; done += lanes * lane_bytes) {
    for (Bytes at = done; at < done + lane_bytes; at += 2 * line_bytes) {
      for (Bytes lane = at; lane < at + lanes * lane_bytes; lane += lane_bytes) {
        __builtin_prefetch(from + lane + lanes * lane_bytes, 0, 2);
        __builtin_prefetch(from + lane + lanes * lane_bytes + line_bytes, 0, 2);
        Vectors::line(to + lane, from + lane);
        Vectors::line(to + lane + line_bytes, from + lane + line_bytes);
      }
    }
  }
  for (; size - done >= line_bytes; done += line_bytes) Vectors::line(to + done, from + done);
  if (done < size) std::memcpy(to + done, from + done, size - done);
}

#if defined(__x86_64__)

struct Sse2 {
  static void line(std::byte* to, const std::byte* from) {
    for (int i = 0; i < 4; ++i) {
      _mm_stream_si128(reinterpret_cast<__m128i*>(to) + i,
                       _mm_loadu_si128(reinterpret_cast<const __m128i*>(from) + i));
    }
  }
};

struct Avx2 {
  [[gnu::target("avx2")]] static void line(std::byte* to, const std::byte* from) {
    for (int i = 0; i < 2; ++i) {
      _mm256_stream_si256(reinterpret_cast<__m256i*>(to) + i,
                          _mm256_loadu_si256(reinterpret_cast<const __m256i*>(from) + i));
    }
  }
};

struct Avx512 {
  [[gnu::target("avx512f")]] static void line(std::byte* to, const std::byte* from) {
    _mm512_stream_si512(reinterpret_cast<__m512i*>(to), _mm512_loadu_si512(from));
  }
};

struct Demoting {
  [[gnu::target("avx512f,cldemote")]] static void line(std::byte* to, const std::byte* from) {
    _mm512_store_si512(to, _mm512_loadu_si512(from));
    _cldemote(to);
  }
};

[[gnu::target("avx2"), gnu::flatten]] void stream_avx2(std::byte* to, const std::byte* from, Bytes size) {
  copy_by_lines<Avx2>(to, from, size);
}

[[gnu::target("avx512f"), gnu::flatten]] void stream_avx512(std::byte* to, const std::byte* from,
                                                            Bytes size) {
  copy_by_lines<Avx512>(to, from, size);
}

[[gnu::target("avx2"), gnu::flatten]] void gather_avx2(std::byte* to, std::span<const CopyPiece> pieces,
                                                       std::size_t count) {
  gather_by<copy_by_lines<Avx2>>(to, pieces, count);
}

[[gnu::target("avx512f"), gnu::flatten]] void gather_avx512(std::byte* to, std::span<const CopyPiece> pieces,
                                                            std::size_t count) {
  gather_by<copy_by_lines<Avx512>>(to, pieces, count);
}

[[gnu::target("avx512f,cldemote"), gnu::flatten]] void copy_demoting(std::byte* to, const std::byte* from,
                                                                     Bytes size) {
  copy_by_lines<Demoting>(to, from, size);
}

Functions demoting_if_possible() {
  std::array<unsigned, 4> registers{};
  __get_cpuid_count(7, 0, &registers[0], &registers[1], &registers[2], &registers[3]);
  if ((registers[2] & bit_CLDEMOTE) == 0 || !__builtin_cpu_supports("avx512f")) return cached;
  return {copy_demoting, gather_by<copy_demoting>};
}

Functions widest_streaming() {
  if (__builtin_cpu_supports("avx512f")) return {stream_avx512, gather_avx512};
  if (__builtin_cpu_supports("avx2")) return {stream_avx2, gather_avx2};
  return {copy_by_lines<Sse2>, gather_by<copy_by_lines<Sse2>>};
}

#elif defined(__aarch64__)

struct Neon {
  // The compilers have no intrinsic for the non-temporal store.
  static void line(std::byte* to, const std::byte* from) {
    asm volatile("ldp q0, q1, [%1]; ldp q2, q3, [%1, 32]; stnp q0, q1, [%0]; stnp q2, q3, [%0, 32]"
                 :
                 : "r"(to), "r"(from)
                 : "v0", "v1", "v2", "v3", "memory");
  }
};

Functions widest_streaming() { return {copy_by_lines<Neon>, gather_by<copy_by_lines<Neon>>}; }
Functions demoting_if_possible() { return cached; }

#endif

const Functions& functions_of(Routine routine) {
  // Asked once, since CPUID traps to the hypervisor.
  static const Functions streaming = widest_streaming();
  static const Functions demoting = demoting_if_possible();
  return routine == Routine::streaming ? streaming : routine == Routine::demoting ? demoting : cached;
}

}  // namespace

CopyFunction function_of(Routine routine) { return functions_of(routine).copy; }
GatherFunction gather_of(Routine routine) { return functions_of(routine).gather; }

void drain_streaming_stores() {
#ifdef __x86_64__
  _mm_sfence();
#endif
}

}  // namespace copyplan
