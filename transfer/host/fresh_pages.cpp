#include "transfer/host/fresh_pages.hpp"

#include <fcntl.h>
#include <linux/mempolicy.h>
#include <linux/userfaultfd.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdint>

#include "base/error.hpp"
#include "transfer/host/residency.hpp"

namespace copyplan {
namespace {

// UFFDIO_MOVE and what goes with it, which the headers of older kernels lack.
struct PageMove {
  std::uint64_t to;
  std::uint64_t from;
  std::uint64_t size;
  std::uint64_t mode;
  std::int64_t moved;
};
constexpr auto move_request = _IOWR(UFFDIO, 0x05, PageMove);
constexpr std::uint64_t move_feature = 1U << 16;
constexpr int user_mode_only = 1;  // Which needs no privilege.

// PAGEMAP_SCAN, likewise.
struct PageScan {
  std::uint64_t size = sizeof(PageScan);
  std::uint64_t flags = 0;
  std::uint64_t start;
  std::uint64_t end;
  std::uint64_t walk_end = 0;
  std::uint64_t regions;
  std::uint64_t region_count;
  std::array<std::uint64_t, 3> unused{};
  std::uint64_t any_of = 1U << 3 | 1U << 4;  // Present, or swapped out.
  std::uint64_t returned = 0;
};
constexpr auto scan_request = _IOWR('f', 16, PageScan);

// The runs of huge pages that have no page at all, as far as a scan for a few dozen others gets.
std::vector<std::span<std::byte>> empty_runs_in(std::span<std::byte> huge_pages) {
  std::array<std::array<std::uint64_t, 3>, 64> regions{};  // Each is a start, an end and a kind.
  const auto start = reinterpret_cast<std::uint64_t>(huge_pages.data());
  PageScan scan{.start = start,
                .end = start + huge_pages.size(),
                .regions = reinterpret_cast<std::uint64_t>(regions.data()),
                .region_count = regions.size() - 1};
  const int pagemap = open_pagemap();
  if (pagemap < 0) return {};
  const int found = ioctl(pagemap, scan_request, &scan);
  close(pagemap);
  if (found < 0) return {};
  regions.at(found) = {scan.walk_end, scan.walk_end};
  std::vector<std::span<std::byte>> runs;
  Bytes from = 0;
  for (const auto& region : std::span{regions}.first(found + 1)) {
    const Bytes to = (region[0] - start) / huge_page_bytes * huge_page_bytes;
    if (to > from) runs.push_back(huge_pages.subspan(from, to - from));
    from = round_up(region[1] - start, huge_page_bytes);
  }
  return runs;
}

// Growing a range in place fails in one way if it spans two mappings, and in another if its own goes on.
bool is_one_mapping(std::span<std::byte> memory) {
  const Bytes size = memory.size() - page_bytes();
  return mremap(memory.data(), size, size + page_bytes(), 0) == MAP_FAILED && errno == ENOMEM;
}

// The kernel refuses this advice for any other memory, and for an absent page it does nothing.
bool is_private_and_anonymous(std::byte* absent_page) {
  return madvise(absent_page, page_bytes(), MADV_FREE) == 0;
}

// Negative where the kernel is too old, or a sandbox forbids it.
int open_page_mover(int flags) {
  const int descriptor = static_cast<int>(syscall(SYS_userfaultfd, O_CLOEXEC | flags));
  uffdio_api wanted{.api = UFFD_API, .features = move_feature};
  if (descriptor < 0 || ioctl(descriptor, UFFDIO_API, &wanted) == 0) return descriptor;
  close(descriptor);
  return -1;
}

// Pages that were faulted in elsewhere would not follow it.
bool has_numa_policy(const std::byte* address) { return numa_policy_of(address) != MPOL_DEFAULT; }

void append_parts(std::vector<std::span<std::byte>>& parts, std::span<std::byte> memory, Bytes each) {
  for (Bytes at = 0; at < memory.size(); at += each)
    parts.push_back(memory.subspan(at, std::min(each, memory.size() - at)));
}

}  // namespace

FreshPages::FreshPages(std::span<std::byte> memory, HugePages way) : inside_{huge_pages_inside(memory)} {
  if (inside_.empty()) return;
  if (way == HugePages::by_advice) {
    if (!has_mappings_to_spare() || ask_for_huge_pages(inside_).empty()) return;
    append_parts(parts_, inside_, huge_page_bytes);
  } else if (!prepare_move(way == HugePages::by_moving_in_use)) {
    return;
  }
  // Each huge page has one thread, so that no two clear the same. The others meanwhile see to the ends.
  append_parts(parts_, {memory.begin(), inside_.begin()}, 128 * KiB);
  append_parts(parts_, {inside_.end(), memory.end()}, 128 * KiB);
}

// Only pages that the memory will take are faulted in, or they would come on top of its own.
bool FreshPages::prepare_move(bool in_use) {
  empty_ = empty_runs_in(inside_);
  if (empty_.empty() || !is_one_mapping(inside_) ||
      (!in_use && !is_private_and_anonymous(empty_.front().data())) || has_numa_policy(inside_.data()) ||
      refuses_huge_pages(inside_.data()) || (mover_ = open_page_mover(in_use ? 0 : user_mode_only)) < 0) {
    return false;
  }
  try {
    own_.emplace(Mapping::huge(inside_.size(), -1));
  } catch (const Exception&) {
    return false;  // There is no room for a second mapping.
  }
  for (const auto run : empty_)
    append_parts(parts_, {own_->data() + (run.data() - inside_.data()), run.size()}, huge_page_bytes);
  return true;
}

FreshPages::~FreshPages() {
  if (mover_ >= 0) close(mover_);
}

void FreshPages::install() {
  if (!own_) return;
  const auto to = reinterpret_cast<std::uint64_t>(inside_.data());
  const auto from = reinterpret_cast<std::uint64_t>(own_->data());
  // The kernel moves pages only into a registered range, and never over a page that is there.
  uffdio_register target{.range = {to, inside_.size()}, .mode = UFFDIO_REGISTER_MODE_MISSING};
  if (ioctl(mover_, UFFDIO_REGISTER, &target) == 0) {
    for (const auto run : empty_) {
      for (Bytes done = run.data() - inside_.data(), end = done + run.size(); done < end;) {
        PageMove move{to + done, from + done, end - done};
        if (ioctl(mover_, move_request, &move) == 0 || (errno != EAGAIN && errno != EEXIST)) break;
        done = round_up(done + std::max<std::int64_t>(move.moved, 0) + 1, huge_page_bytes);
      }
    }
    ioctl(mover_, UFFDIO_UNREGISTER, &target.range);
  }
  own_.reset();
}

}  // namespace copyplan
