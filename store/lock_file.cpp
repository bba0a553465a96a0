#include "store/lock_file.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <utility>

#include "store/digest.hpp"

namespace copyplan {
namespace {

struct flock range_at(off_t byte, short type) {
  return {.l_type = type, .l_whence = SEEK_SET, .l_start = byte, .l_len = 1};
}

// Beyond the purposes' bytes, and within the 31 bits that every file server can lock. Containers on one host
// have the same boot id.
off_t byte_on_this_host(std::string_view name) {
  constexpr off_t first = 1 << 30;
  Digest digest;
  digest.add(start_of_file("/proc/sys/kernel/random/boot_id"));
  digest.add(name);
  return first + static_cast<off_t>(digest.value() % (first - 1));
}

}  // namespace

LockFile::~LockFile() { release(); }

void LockFile::release() {
  if (descriptor_ >= 0) close(std::exchange(descriptor_, -1));
}

bool LockFile::removed() const {
  struct stat held {};
  struct stat named {};
  if (descriptor_ < 0 || fstat(descriptor_, &held) != 0) return false;
  if (stat(path_.c_str(), &named) != 0) return errno == ENOENT;
  return named.st_ino != held.st_ino || named.st_dev != held.st_dev;
}

bool LockFile::try_lock(Purpose purpose) { return try_lock(static_cast<off_t>(purpose), F_WRLCK); }

bool LockFile::try_lock_device(std::string_view uuid) {
  return try_lock(byte_on_this_host(uuid), F_WRLCK) && try_lock(byte_on_this_host("any device"), F_RDLCK);
}

bool LockFile::held_by_another(Purpose purpose) { return held_by_another(static_cast<off_t>(purpose)); }

bool LockFile::another_probes_on_this_host() { return held_by_another(byte_on_this_host("any device")); }

bool LockFile::try_lock(off_t byte, short type) {
  // Private, since anyone who could read the file could hold a lock on it.
  if (descriptor_ < 0) descriptor_ = open(path_.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0600);
  if (descriptor_ < 0) return type == F_RDLCK || !held_by_another(byte);
  auto range = range_at(byte, type);
  return fcntl(descriptor_, F_OFD_SETLK, &range) == 0 || (errno != EAGAIN && errno != EACCES);
}

bool LockFile::held_by_another(off_t byte) {
  const int file = descriptor_ >= 0 ? descriptor_ : open(path_.c_str(), O_RDONLY | O_CLOEXEC);
  if (file < 0) return false;
  auto range = range_at(byte, F_WRLCK);
  const bool held = fcntl(file, F_OFD_GETLK, &range) == 0 && range.l_type != F_UNLCK;
  if (file != descriptor_) close(file);
  return held;
}

}  // namespace copyplan
