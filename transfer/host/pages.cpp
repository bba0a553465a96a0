#include "transfer/host/pages.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <linux/mempolicy.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <bitset>
#include <system_error>
#include <utility>

#include "base/error.hpp"
#include "transfer/host/residency.hpp"

namespace copyplan {
namespace {

Bytes address_of(const std::byte* pointer) { return reinterpret_cast<std::uintptr_t>(pointer); }

void prefer_node(void* start, Bytes length, int node) {
  std::bitset<1024> nodes;
  if (node < 0 || static_cast<std::size_t>(node) >= nodes.size()) return;
  nodes.set(node);
  // A sandbox may forbid it; the memory then lies where it is first touched.
  syscall(SYS_mbind, start, length, MPOL_PREFERRED, &nodes, nodes.size(), 0);
}

[[noreturn]] void refuse_mapping(Bytes size) {
  throw Exception{Failure::failed, fmt::format("cannot map {} bytes of host memory: {}", size,
                                               std::generic_category().message(errno))};
}

}  // namespace

Bytes page_bytes() {
  static const auto size = static_cast<Bytes>(sysconf(_SC_PAGESIZE));
  return size;
}

Mapping::Mapping(Bytes size, int protection, int flags, int descriptor, Bytes offset)
    : start_{mmap(nullptr, size, protection, flags, descriptor, static_cast<off_t>(offset))},
      length_{size},
      data_{static_cast<std::byte*>(start_)} {
  if (start_ == MAP_FAILED) refuse_mapping(size);
}

Mapping::Mapping(Mapping&& other) noexcept
    : start_{std::exchange(other.start_, nullptr)}, length_{other.length_}, data_{other.data_} {}

Mapping::~Mapping() {
  if (start_) munmap(start_, length_);
}

Mapping Mapping::anonymous(Bytes size, int node) {
  Mapping mapping{size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0};
  prefer_node(mapping.start_, size, node);
  return mapping;
}

Mapping Mapping::huge(Bytes size, int node) {
  if (size < huge_page_bytes) return anonymous(size, node);
  Mapping mapping = anonymous(round_up(size, huge_page_bytes) + huge_page_bytes, node);
  const auto inside = huge_pages_inside({mapping.data_, mapping.length_});
  madvise(inside.data(), inside.size(), MADV_HUGEPAGE);
  mapping.data_ = inside.data();
  return mapping;
}

Mapping Mapping::shared(Bytes size, int node) {
  const Bytes length = shared_length(size);
  Mapping mapping{length + huge_page_bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0};
  mapping.data_ += round_up(address_of(mapping.data_), huge_page_bytes) - address_of(mapping.data_);
  if (mmap(mapping.data_, length, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS | MAP_FIXED, -1, 0) ==
      MAP_FAILED)
    refuse_mapping(size);
  prefer_node(mapping.data_, length, node);
  return mapping;
}

Mapping Mapping::of_file(int descriptor, Bytes offset, Bytes size, bool writable) {
  return {size, writable ? PROT_READ | PROT_WRITE : PROT_READ, MAP_SHARED, descriptor, offset};
}

bool looks_untouched(std::span<const std::byte> memory) {
  return !is_resident(memory.data() + memory.size() / 2);
}

int node_holding(const std::byte* address) {
  int node = -1;
  syscall(SYS_get_mempolicy, &node, nullptr, 0, address, MPOL_F_NODE | MPOL_F_ADDR);
  return node;
}

int numa_policy_of(const std::byte* address) {
  int policy = MPOL_DEFAULT;
  syscall(SYS_get_mempolicy, &policy, nullptr, 0, address, address ? MPOL_F_ADDR : 0);
  return policy & ~MPOL_MODE_FLAGS;
}

std::span<std::byte> huge_pages_inside(std::span<std::byte> memory) {
  const Bytes skipped = round_up(address_of(memory.data()), huge_page_bytes) - address_of(memory.data());
  if (memory.size() < skipped + huge_page_bytes) return {};
  return memory.subspan(skipped, (memory.size() - skipped) / huge_page_bytes * huge_page_bytes);
}

// The kernel judges the mapping before it finds that one small page leaves it nothing to collapse.
bool refuses_huge_pages(std::byte* huge_page) {
  return madvise(huge_page, page_bytes(), collapse_advice) != 0 && errno == EINVAL &&
         madvise(huge_page, 0, collapse_advice) == 0;
}

std::span<std::byte> ask_for_huge_pages(std::span<std::byte> memory) {
  const auto inside = huge_pages_inside(memory);
  if (inside.empty() || refuses_huge_pages(inside.data())) return {};
  madvise(inside.data(), inside.size(), MADV_HUGEPAGE);
  return inside;
}

bool has_mappings_to_spare() {
  constexpr unsigned calls_per_count = 1024;
  constexpr std::ptrdiff_t most = 16384;
  static std::atomic<unsigned> calls{0};
  static std::atomic<bool> spare{true};
  if (++calls % calls_per_count != 0) return spare;
  const int maps = open("/proc/self/maps", O_RDONLY | O_CLOEXEC);
  if (maps < 0) return spare = false;
  std::ptrdiff_t lines = 0;
  std::array<char, 4096> text{};
  for (ssize_t size = 0; lines < most && (size = read(maps, text.data(), text.size())) > 0;)
    lines += std::count(text.begin(), text.begin() + size, '\n');
  close(maps);
  return spare = lines < most;
}

void touch(std::span<std::byte> memory) {
  auto* const data = reinterpret_cast<volatile unsigned char*>(memory.data());
  const Bytes page = page_bytes();
  // Atomic, so that it is one fault for writing and not one for reading first.
  for (Bytes offset = 0; offset < memory.size(); offset += page)
    __atomic_fetch_or(data + offset, 0, __ATOMIC_RELAXED);
}

void hide_from_children(std::span<std::byte> memory) { madvise(memory.data(), memory.size(), MADV_DONTFORK); }

}  // namespace copyplan
