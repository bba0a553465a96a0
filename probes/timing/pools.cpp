#include "probes/timing/pools.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <malloc.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <thread>
#include <utility>

#include "base/error.hpp"
#include "transfer/host/allocation.hpp"

#ifdef __x86_64__
#include <cpuid.h>
#include <immintrin.h>
#endif

namespace copyplan {
namespace {

void fill_with_data(std::span<std::byte> memory, int threads) {
  const Bytes share = round_up(divide_up(memory.size(), threads), page_bytes());
  std::vector<std::jthread> fillers;
  for (Bytes start = 0; start < memory.size(); start += share) {
    fillers.emplace_back([=] {
      for (Bytes at = start; at < std::min(start + share, memory.size()); at += page_bytes()) {
        std::memset(&memory[at], static_cast<int>(at / page_bytes() % 251 + 1),
                    std::min(page_bytes(), memory.size() - at));
      }
    });
  }
}

// On a real file system if one can be written, since its page cache is what applications map.
int open_nameless_file() {
  for (const char* folder : {static_cast<const char*>(std::getenv("TMPDIR")), "/var/tmp", "/tmp"}) {
    const int descriptor = folder ? open(folder, O_TMPFILE | O_RDWR | O_CLOEXEC, 0600) : -1;
    if (descriptor >= 0) return descriptor;
  }
  return memfd_create("copyplan", MFD_CLOEXEC);
}

#ifdef __x86_64__
[[gnu::target("clflushopt")]] void flush_lines_at_once(std::span<const std::byte> memory) {
  for (Bytes at = 0; at < memory.size(); at += 64) _mm_clflushopt(const_cast<std::byte*>(&memory[at]));
}

bool has_clflushopt() {
  std::array<unsigned, 4> registers{};
  __get_cpuid_count(7, 0, &registers[0], &registers[1], &registers[2], &registers[3]);
  return (registers[1] & bit_CLFLUSHOPT) != 0;
}
#endif

}  // namespace

Pools::Pool Pools::make_pool(Allocation allocation) const {
  Pool pool;
  pool.size = traits(allocation).page_locked ? sizes_.pinned : sizes_.pageable;
  if (!traits(allocation).own_buffer) {
    pool.data = pool.mapping.emplace(Mapping::anonymous(pool.size)).data();
  } else {
    pool.pinned = backend_.allocate_host(allocation, pool.size);
    pool.data = pool.pinned->data();
  }
  fill_with_data({pool.data, pool.size}, threads_);
  if (allocation == Allocation::registered) pool.pinned = backend_.register_host(pool.data, pool.size);
  return pool;
}

Bytes Pools::advance(Bytes& used, Bytes capacity, Bytes size) {
  if (size > capacity) {
    throw Exception{Failure::failed, fmt::format("{} bytes are more than the memory caps allow", size)};
  }
  if (used + size > capacity) used = 0;
  return std::exchange(used, used + round_up(size, page_bytes()));
}

std::byte* Pools::next(Allocation allocation, Bytes size) {
  auto found = pools_.find(allocation);
  if (found == pools_.end()) found = pools_.emplace(allocation, make_pool(allocation)).first;
  Pool& pool = found->second;
  return pool.data + advance(pool.used, pool.size, size);
}

Mapping Pools::next_of_file(Bytes size, bool writable) {
  if (!file_) {
    std::unique_ptr<std::FILE, Close> file{fdopen(open_nameless_file(), "w+")};
    const std::byte* data = next(Allocation::pageable, sizes_.file);
    if (!file || std::fwrite(data, 1, sizes_.file, file.get()) != sizes_.file ||
        std::fflush(file.get()) != 0) {
      throw Exception{Failure::failed,
                      fmt::format("cannot write a temporary file: {}", std::strerror(errno))};
    }
    file_ = std::move(file);
  }
  return Mapping::of_file(fileno(file_.get()), advance(file_used_, sizes_.file, size), size, writable);
}

void evict([[maybe_unused]] std::span<const std::byte> memory) {
#if defined(__x86_64__)
  static const bool at_once = has_clflushopt();
  if (at_once) flush_lines_at_once(memory);
  for (Bytes at = 0; !at_once && at < memory.size(); at += 64) _mm_clflush(&memory[at]);
  _mm_mfence();
#elif defined(__aarch64__)
  for (Bytes at = 0; at < memory.size(); at += 64)
    asm volatile("dc civac, %0" : : "r"(&memory[at]) : "memory");
  asm volatile("dsb sy" : : : "memory");
#endif
}

// Line by line, since a large memset would stream past the cache.
void rewrite(std::span<std::byte> memory) {
  volatile std::byte* const data = memory.data();
  for (Bytes at = 0, size = memory.size(); at < size; at += 64) data[at] = data[at];
}

void settle_heap(Bytes size) {
  if (size >= always_mapped) {
    malloc_trim(0);
    return;
  }
  // The first free teaches glibc to take this size from the heap, and the second leaves the pages there.
  for (int round = 0; round < 2; ++round) {
    const auto buffer = allocate_pageable(size);
    touch({buffer->data(), size});
  }
}

}  // namespace copyplan
