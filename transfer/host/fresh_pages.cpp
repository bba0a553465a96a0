#include "transfer/host/fresh_pages.hpp"

#include <fcntl.h>
#include <linux/mempolicy.h>
#include <linux/userfaultfd.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdint>

#include "base/error.hpp"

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

// Negative where the kernel is too old, or a sandbox forbids it.
int open_page_mover() {
  const int descriptor = static_cast<int>(syscall(SYS_userfaultfd, O_CLOEXEC | user_mode_only));
  uffdio_api wanted{.api = UFFD_API, .features = move_feature};
  if (descriptor < 0 || ioctl(descriptor, UFFDIO_API, &wanted) == 0) return descriptor;
  close(descriptor);
  return -1;
}

// Pages that were faulted in elsewhere would not follow it.
bool has_numa_policy(const std::byte* address) {
  int policy = MPOL_DEFAULT;
  syscall(SYS_get_mempolicy, &policy, nullptr, 0, address, MPOL_F_ADDR);
  return policy != MPOL_DEFAULT;
}

void append_parts(std::vector<std::span<std::byte>>& parts, std::span<std::byte> memory, Bytes each) {
  for (Bytes at = 0; at < memory.size(); at += each)
    parts.push_back(memory.subspan(at, std::min(each, memory.size() - at)));
}

}  // namespace

FreshPages::FreshPages(std::span<std::byte> memory, HugePages way) : inside_{huge_pages_inside(memory)} {
  if (inside_.empty()) return;
  if (way == HugePages::by_advice) {
    if (!has_mappings_to_spare()) return;
    ask_for_huge_pages(inside_);
  } else {
    if (has_numa_policy(inside_.data())) return;
    try {
      own_.emplace(Mapping::huge(inside_.size(), -1));
    } catch (const Exception&) {
      return;  // There is no room for a second mapping.
    }
  }
  // Each huge page has one thread, so that no two clear the same. The others meanwhile see to the ends.
  append_parts(parts_, {own_ ? own_->data() : inside_.data(), inside_.size()}, huge_page_bytes);
  append_parts(parts_, {memory.begin(), inside_.begin()}, 128 * KiB);
  append_parts(parts_, {inside_.end(), memory.end()}, 128 * KiB);
  if (own_ && (mover_ = open_page_mover()) < 0) parts_.clear();
}

FreshPages::~FreshPages() {
  if (mover_ >= 0) close(mover_);
}

void FreshPages::install() {
  if (mover_ < 0) return;
  const auto to = reinterpret_cast<std::uint64_t>(inside_.data());
  const auto from = reinterpret_cast<std::uint64_t>(own_->data());
  // The kernel moves pages only into a registered range, and never over a page that is there.
  uffdio_register target{.range = {to, inside_.size()}, .mode = UFFDIO_REGISTER_MODE_MISSING};
  if (ioctl(mover_, UFFDIO_REGISTER, &target) == 0) {
    for (Bytes done = 0; done < inside_.size();) {
      PageMove move{to + done, from + done, inside_.size() - done};
      if (ioctl(mover_, move_request, &move) == 0 || (errno != EAGAIN && errno != EEXIST)) break;
      done = round_up(done + std::max<std::int64_t>(move.moved, 0) + 1, huge_page_bytes);
    }
    ioctl(mover_, UFFDIO_UNREGISTER, &target.range);
  }
  own_.reset();
}

}  // namespace copyplan
