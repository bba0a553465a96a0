#pragma once

#include <cstddef>
#include <span>

#include "base/units.hpp"

namespace copyplan {

inline constexpr Bytes huge_page_bytes = 2 * MiB;
Bytes page_bytes();

constexpr Bytes divide_up(Bytes size, Bytes unit) { return (size + unit - 1) / unit; }
constexpr Bytes round_up(Bytes size, Bytes unit) { return divide_up(size, unit) * unit; }

// Owns an mmap.
class Mapping {
 public:
  // Never-touched memory, on the given NUMA node where the kernel can (any, for -1).
  static Mapping anonymous(Bytes size, int node = -1);
  // The same, aligned for huge pages and asking for them.
  static Mapping huge(Bytes size, int node);
  // Aligned for huge pages too. A forked child shares it, so a fork copies none of its pages, pinned or not.
  static Mapping shared(Bytes size, int node);
  // One huge page is quicker to get than more than half as many small ones.
  static Bytes shared_length(Bytes size) {
    return size <= huge_page_bytes / 2 ? size : round_up(size, huge_page_bytes);
  }
  static Mapping of_file(int descriptor, Bytes offset, Bytes size, bool writable);

  Mapping(Mapping&& other) noexcept;
  Mapping& operator=(Mapping&&) = delete;
  ~Mapping();

  std::byte* data() const { return data_; }

 private:
  Mapping(Bytes size, int protection, int flags, int descriptor, Bytes offset);

  void* start_;
  Bytes length_;
  std::byte* data_;
};

// Whether the page in the middle has yet to be faulted in, which is taken to hold for all.
bool looks_untouched(std::span<const std::byte> memory);

// The NUMA node of a touched page; -1 if the kernel will not say.
int node_holding(const std::byte* address);
// The MPOL_ mode of the memory at an address, or of the calling thread for null.
int numa_policy_of(const std::byte* address);

inline constexpr int collapse_advice = 25;  // MADV_COLLAPSE, which older headers lack.

// Whether the owner has advised against them for the mapping of this huge page. Linux tells from 6.1 on.
bool refuses_huge_pages(std::byte* huge_page);

// The whole huge pages that lie inside `memory`. The second also asks for them to be huge, and gives none if
// their owner refuses that.
std::span<std::byte> huge_pages_inside(std::span<std::byte> memory);
std::span<std::byte> ask_for_huge_pages(std::span<std::byte> memory);

// Asking for huge pages splits a mapping in three until it is unmapped, and a process may have only 65530.
// This says whether it is far from that. It counts them once in many calls.
bool has_mappings_to_spare();

// Faults memory in for writing, and leaves its contents alone. MADV_POPULATE_WRITE would too, but gets slower
// with every thread that is added.
void touch(std::span<std::byte> memory);

// A fork copies private memory that is pinned at once, unless children do not inherit it.
void hide_from_children(std::span<std::byte> memory);

}  // namespace copyplan
