#pragma once

#include <cstdio>
#include <map>
#include <optional>

#include "transfer/host/pages.hpp"
#include "transfer/probe_backend.hpp"

namespace copyplan {

// Host memory of each kind to transfer from and to. It is handed out in rotation, from more than the caches
// hold, so that each sample finds its data in main memory. A pool is filled when it is first needed.
class Pools {
 public:
  struct Sizes {
    Bytes pageable = 0;
    Bytes pinned = 0;  // Of each pinned kind.
    Bytes file = 0;
  };

  Pools(ProbeBackend& backend, Sizes sizes, int threads)
      : backend_{backend}, sizes_{sizes}, threads_{threads} {}

  // Page-aligned, and holding non-zero data.
  std::byte* next(Allocation allocation, Bytes size);
  // A new mapping of a file that is in the page cache.
  Mapping next_of_file(Bytes size, bool writable);

 private:
  struct Pool {
    std::optional<Mapping> mapping;
    std::unique_ptr<HostBuffer> pinned;
    std::byte* data = nullptr;
    Bytes size = 0;
    Bytes used = 0;
  };
  struct Close {
    void operator()(std::FILE* file) const { std::fclose(file); }
  };

  Pool make_pool(Allocation allocation) const;
  static Bytes advance(Bytes& used, Bytes capacity, Bytes size);

  ProbeBackend& backend_;
  Sizes sizes_;
  int threads_;
  std::map<Allocation, Pool> pools_;
  std::unique_ptr<std::FILE, Close> file_;
  Bytes file_used_ = 0;
};

// Pushes memory out of the caches, for buffers that cannot be rotated.
void evict(std::span<const std::byte> memory);

// Brings memory into this core's cache as writing it does, and keeps its contents.
void rewrite(std::span<std::byte> memory);

// From here up glibc's malloc maps new pages each time, unless that much happens to lie free in the heap.
inline constexpr Bytes always_mapped = 32 * MiB;

// Leaves the heap as a program has it that allocates and frees this size again and again, whatever was
// measured before.
void settle_heap(Bytes size);

}  // namespace copyplan
