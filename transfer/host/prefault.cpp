#include "transfer/host/prefault.hpp"

#include <linux/mempolicy.h>
#include <sys/mman.h>

#include <algorithm>
#include <array>
#include <climits>
#include <cstdio>

#include "transfer/host/fresh_pages.hpp"
#include "transfer/staging/parallel_copy.hpp"

namespace copyplan {
namespace {

using Pages = std::span<std::byte>;

// More threads only wait for the lock that guards a mapping's small pages.
constexpr int most_threads_for_small_pages = 4;
// What drivers take for a huge page's worth. Collapsing is slower only where the kernel must compact memory.
constexpr Seconds drivers_pace{700e-6};
constexpr Seconds collapsing_trial{20e-3};

// Unlike a store, it fails where there is no memory that may be written. Linux has it from 5.14 on.
bool populate(Pages pages) {
  constexpr int populate_write = 23;
  return madvise(pages.data(), pages.size(), populate_write) == 0;
}

Pages huge_page_of(Pages memory, Bytes index) {
  const Pages rest = memory.subspan(index * huge_page_bytes);
  return rest.first(std::min<Bytes>(rest.size(), huge_page_bytes));
}

// Such memory alternates between the nodes page by page, which a huge page cannot.
bool is_interleaved(const std::byte* address) {
  constexpr int weighted_interleave = 6;
  const int policy = numa_policy_of(address);
  return policy == MPOL_INTERLEAVE || policy == weighted_interleave;
}

enum class Backing { private_memory, shared_memory, other };

// `other` unless one writable mapping holds it all.
Backing backing_of(Pages memory) {
  const auto first = reinterpret_cast<std::uintptr_t>(memory.data());
  const std::unique_ptr<std::FILE, int (*)(std::FILE*)> maps{std::fopen("/proc/self/maps", "re"),
                                                             std::fclose};
  for (std::array<char, PATH_MAX + 256> line{}; maps && std::fgets(line.data(), line.size(), maps.get());) {
    std::uintptr_t start = 0;
    std::uintptr_t end = 0;
    std::array<char, 5> rights{};
    unsigned long inode = 0;
    int path_at = 0;
    std::sscanf(line.data(), "%lx-%lx %4s %*s %*s %lu %n", &start, &end, rights.data(), &inode, &path_at);
    if (end <= first) continue;
    if (start > first || end - first < memory.size() || rights[1] != 'w') break;
    if (rights[3] == 'p') return inode == 0 ? Backing::private_memory : Backing::other;
    for (const char* const name : {"/dev/zero", "/dev/shm/", "/memfd:", "/SYSV"}) {
      if (std::string_view{line.data() + path_at}.starts_with(name)) return Backing::shared_memory;
    }
    break;
  }
  return Backing::other;
}

// The kernel puts a huge page on the node that has its small ones. So the calling thread faults in one of
// each, under its own NUMA policy. Returns how many bytes became huge.
Bytes collapse(Pages huge_pages, ThreadPool& pool) {
  // Beside larger small pages, as Arm may have, huge ones are of 32 MiB or more, and far less is to be
  // gained.
  if (page_bytes() != 4 * KiB) return 0;
  const Bytes count = huge_pages.size() / huge_page_bytes;
  const auto start = SteadyClock::now();
  for (Bytes index = 0; index < count; ++index) {
    if (!populate(huge_page_of(huge_pages, index).first(page_bytes()))) return 0;
  }
  std::atomic<Bytes> collapsed{0};
  std::atomic<bool> gave_up{false};
  for_each_in_parallel(count, pool, pool.threads(), [&](Bytes index) {
    if (gave_up) return;
    const bool worked =
        madvise(huge_page_of(huge_pages, index).data(), huge_page_bytes, collapse_advice) == 0;
    const bool may_work = worked || errno == EAGAIN;
    const Bytes done = worked ? ++collapsed : collapsed.load();
    if (!may_work || SteadyClock::now() - start > collapsing_trial + drivers_pace * done) gave_up = true;
  });
  return collapsed * huge_page_bytes;
}

// Small pages lie on the node of the thread that faults them in, so this is only for hosts with one node.
Bytes populate_small_pages(Pages huge_pages, ThreadPool& pool) {
  if (pool.threads() < 2 || Topology{}.farthest_node_from(0)) return 0;
  std::atomic<Bytes> populated{0};
  for_each_in_parallel(huge_pages.size() / huge_page_bytes, pool, most_threads_for_small_pages,
                       [&](Bytes index) {
                         if (populate(huge_page_of(huge_pages, index))) populated += huge_page_bytes;
                       });
  return populated;
}

// If memory may run out, the driver should be the one to meet that, since it has an error for it.
bool may_prefault(Pages huge_pages) {
  return !huge_pages.empty() && !is_interleaved(nullptr) && !is_interleaved(huge_pages.data()) &&
         huge_pages.size() < Topology{}.available_bytes() / 8 * 7;
}

Bytes collapse_or_populate(Pages huge_pages, ThreadPool& pool) {
  const Bytes collapsed = collapse(huge_pages, pool);
  return collapsed > huge_pages.size() / 2 ? collapsed
                                           : std::max(collapsed, populate_small_pages(huge_pages, pool));
}

}  // namespace

Bytes prefault_shared(Pages memory, ThreadPool& pool) {
  const Pages inside = huge_pages_inside(memory);
  return may_prefault(inside) ? collapse_or_populate(inside, pool) : 0;
}

Bytes prefault_foreign(Pages memory, ThreadPool& pool) {
  const Pages inside = huge_pages_inside(memory);
  if (inside.empty() || !looks_untouched(inside) || !may_prefault(inside)) return 0;
  const Backing backing = backing_of(inside);
  if (backing == Backing::other) return 0;
  if (backing == Backing::shared_memory || !has_default_numa_policy())
    return collapse_or_populate(inside, pool);
  // Private memory collapses under the address space's lock, so one page at a time. Moving huge pages in is
  // quicker, and so are small pages from many threads.
  FreshPages fresh{inside, HugePages::by_moving_in_use};
  const auto parts = fresh.parts();
  if (parts.empty()) {
    touch_in_parallel(inside, pool);
    return inside.size();
  }
  for_each_in_parallel(parts.size(), pool, pool.threads(), [&](Bytes index) { touch(parts[index]); });
  fresh.install();
  return looks_untouched(inside) ? 0 : parts.size() * huge_page_bytes;
}

bool has_default_numa_policy() { return numa_policy_of(nullptr) == MPOL_DEFAULT; }

void touch_in_parallel(Pages memory, ThreadPool& pool) {
  for_each_in_parallel(divide_up(memory.size(), huge_page_bytes), pool, pool.threads(),
                       [&](Bytes index) { touch(huge_page_of(memory, index)); });
}

Seconds time_in_small_pages(Bytes size) {
  constexpr Bytes sample_bytes = 2 * MiB;
  // The median of three. All stay mapped, or the later ones would get pages that are still in the cache.
  static const Seconds each = [] {
    std::array<Seconds, 3> times{};
    std::vector<Mapping> mappings;
    for (Seconds& time : times) {
      std::byte* const data = mappings.emplace_back(Mapping::shared(sample_bytes, -1)).data();
      const auto start = SteadyClock::now();
      populate({data, sample_bytes});
      time = SteadyClock::now() - start;
    }
    std::ranges::sort(times);
    return times[1];
  }();
  return each * static_cast<double>(size) / sample_bytes;
}

}  // namespace copyplan
