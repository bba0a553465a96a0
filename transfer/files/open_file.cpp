#include "transfer/files/open_file.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <linux/magic.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <system_error>

#include "base/text.hpp"
#include "transfer/host/pages.hpp"
#include "transfer/host/residency.hpp"

namespace copyplan {
namespace {

[[noreturn]] void refuse_file(int descriptor, const std::string& fault) {
  throw Exception{Failure::bad_input, fmt::format("file descriptor {} {}", descriptor, fault)};
}

// Of a file that the process may not write, Linux says that all is resident.
bool is_in_page_cache(int descriptor, Bytes offset) {
  if (!may_call_mincore()) return true;
  const Bytes page = page_bytes();
  void* const mapped =
      mmap(nullptr, page, PROT_READ, MAP_SHARED, descriptor, static_cast<off_t>(offset - offset % page));
  if (mapped == MAP_FAILED) return true;
  const bool resident = is_resident(mapped);
  munmap(mapped, page);
  return resident;
}

bool has_record_locks(int descriptor) {
  struct flock all {};
  all.l_type = F_WRLCK;
  return fcntl(descriptor, F_OFD_GETLK, &all) == 0 && all.l_type != F_UNLCK;
}

}  // namespace

FileError::FileError(int code, const std::string& doing)
    : Exception{Failure::failed, fmt::format("cannot {}: {}", doing, std::generic_category().message(code))},
      code_{code} {}

OpenFile::OpenFile(int descriptor, Direction direction, Bytes end) : descriptor_{descriptor} {
  const bool reads = direction == Direction::h2d;
  const int flags = fcntl(descriptor, F_GETFL);
  struct stat status {};
  if (flags < 0 || fstat(descriptor, &status) != 0) refuse_file(descriptor, "is not open");
  if (S_ISDIR(status.st_mode) || S_ISFIFO(status.st_mode) || S_ISSOCK(status.st_mode))
    refuse_file(descriptor, "is a folder, a pipe or a socket, and not a file");
  if ((flags & O_ACCMODE) == (reads ? O_WRONLY : O_RDONLY) || (flags & O_PATH) != 0)
    refuse_file(descriptor, reads ? "is not open for reading" : "is not open for writing");
  if ((flags & O_DIRECT) != 0) refuse_file(descriptor, "has O_DIRECT, which the library chooses by itself");
  if (!reads && (flags & O_APPEND) != 0) refuse_file(descriptor, "has O_APPEND, which ignores every offset");
  if (reads && S_ISREG(status.st_mode) && end > static_cast<Bytes>(status.st_size)) {
    throw Exception{Failure::bad_input, fmt::format("the copy ends at byte {} of a file that has {}",
                                                    format_count(end), format_count(status.st_size))};
  }
}

OpenFile::~OpenFile() {
  unmap();
  if (direct_ >= 0) close(direct_);
}

bool OpenFile::is_cached(Bytes offset) const {
  char byte = 0;
  const iovec one{&byte, 1};
  if (preadv2(descriptor_, &one, 1, static_cast<off_t>(offset), RWF_NOWAIT) > 0) return true;
  // NFS, FUSE and tmpfs have no reads that never wait.
  return errno != EAGAIN && is_in_page_cache(descriptor_, offset);
}

bool OpenFile::open_direct() {
  // Setting the flag on the caller's descriptor would make the caller's own reads fail. But closing a second
  // descriptor drops the process's locks on the file.
  if (direct_ < 0 && !has_record_locks(descriptor_)) {
    direct_ =
        open(fmt::format("/proc/thread-self/fd/{}", descriptor_).c_str(), O_RDONLY | O_DIRECT | O_CLOEXEC);
  }
  return direct_ >= 0;
}

bool OpenFile::can_map() const {
  // Others may fetch each page from a server first, or take writes only in order.
  constexpr std::array<long, 4> local{EXT4_SUPER_MAGIC, XFS_SUPER_MAGIC, TMPFS_MAGIC, OVERLAYFS_SUPER_MAGIC};
  struct stat status {};
  struct statfs system {};
  return (fcntl(descriptor_, F_GETFL) & (O_ACCMODE | O_DSYNC)) == O_RDWR &&
         fstat(descriptor_, &status) == 0 && S_ISREG(status.st_mode) && fstatfs(descriptor_, &system) == 0 &&
         std::ranges::count(local, system.f_type) > 0;
}

void OpenFile::map(Bytes first, Bytes last) {
  unmap();
  // That makes the file long enough. ftruncate could cut off what another writer has just added.
  write(last, std::array<std::byte, 1>{});
  mapped_from_ = first - first % huge_page_bytes;
  const Bytes size = last + 1 - mapped_from_;
  void* const start =
      mmap(nullptr, size, PROT_WRITE, MAP_SHARED, descriptor_, static_cast<off_t>(mapped_from_));
  if (start == MAP_FAILED) return;
  mapping_ = {static_cast<std::byte*>(start), size};
  // Each thread then makes the pages that it fills, a huge one at a time.
  for (const int advice : {MADV_HUGEPAGE, MADV_RANDOM, MADV_DONTFORK}) madvise(start, size, advice);
}

void OpenFile::unmap() {
  if (!mapping_.empty()) munmap(mapping_.data(), mapping_.size());
  mapping_ = {};
}

// Whatever stops it, an ordinary write either works or names the cause. That must start again, since what
// went past the end of a file that was cut is lost.
bool OpenFile::write_mapped(Bytes offset, std::span<const std::byte> from) const {
  constexpr Bytes least = 256 * KiB;
  if (from.size() < least || offset < mapped_from_ || offset + from.size() > mapped_from_ + mapping_.size())
    return false;
  const iovec to{mapping_.data() + (offset - mapped_from_), from.size()};
  const iovec source{const_cast<std::byte*>(from.data()), from.size()};
  return process_vm_readv(getpid(), &to, 1, &source, 1, 0) == std::ssize(from);
}

void OpenFile::read(Bytes offset, std::span<std::byte> to, Bytes needed, bool direct) const {
  for (Bytes done = 0; done < needed;) {
    const ssize_t got = pread(direct ? direct_ : descriptor_, to.data() + done, to.size() - done,
                              static_cast<off_t>(offset + done));
    if (got > 0) {
      done += got;
    } else if (direct) {
      direct = false;  // It may want another alignment or other memory. A true fault shows again.
    } else if (got == 0) {
      throw Exception{Failure::bad_input,
                      fmt::format("the file shrank while it was read: it now lacks byte {}",
                                  format_count(offset + done))};
    } else if (const int code = errno; code != EINTR) {
      throw FileError{code, fmt::format("read the file at byte {}", format_count(offset + done))};
    }
  }
}

void OpenFile::write(Bytes offset, std::span<const std::byte> from) const {
  if (write_mapped(offset, from)) return;
  for (Bytes done = 0; done < from.size();) {
    const ssize_t put =
        pwrite(descriptor_, from.data() + done, from.size() - done, static_cast<off_t>(offset + done));
    if (put > 0) {
      done += put;
    } else if (const int code = put == 0 ? ENOSPC : errno; code != EINTR) {
      throw FileError{code, fmt::format("write the file at byte {}", format_count(offset + done))};
    }
  }
}

}  // namespace copyplan
