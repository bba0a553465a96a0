#pragma once

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/types.h>

#include <cerrno>
#include <string>
#include <string_view>

#include "base/file_descriptor.hpp"
#include "store/digest.hpp"

namespace copyplan {

// Beyond the purposes' bytes, and within the 31 bits that every file server can lock. Containers on one host
// have the same boot id.
inline off_t byte_on_this_host(std::string_view name) {
  constexpr off_t first = 1 << 30;
  Digest digest;
  digest.add(start_of_file("/proc/sys/kernel/random/boot_id"));
  digest.add(name);
  return first + static_cast<off_t>(digest.value() % (first - 1));
}

// DATABASE.lock: how the processes that share a database keep out of each other's way. The kernel releases a
// lock when its holder ends. Locks on the database itself would clash with SQLite's on NFS.
class LockFile {
 public:
  enum class Purpose { daemon, repair };

  explicit LockFile(const std::string& database_path) : path_{database_path + ".lock"} {}

  // False only if another holds it: a disk that takes no lock must not keep answers from coming.
  bool try_lock(Purpose purpose) { return try_lock(static_cast<off_t>(purpose), F_WRLCK); }

  // Likewise, the turn to probe one device of this host. Other devices and hosts have turns of their own.
  bool try_lock_device(std::string_view uuid) {
    return try_lock(byte_on_this_host(uuid), F_WRLCK) && try_lock(byte_on_this_host("any device"), F_RDLCK);
  }

  // Whether the file that it has open is no longer at its path, where others would look for its locks.
  bool removed() const {
    struct stat held {};
    struct stat named {};
    if (!file_ || fstat(file_.get(), &held) != 0) return false;
    if (stat(path_.c_str(), &named) != 0) return errno == ENOENT;
    return named.st_ino != held.st_ino || named.st_dev != held.st_dev;
  }

  void release() { file_ = {}; }

  // These create no file.
  bool held_by_another(Purpose purpose) { return held_by_another(static_cast<off_t>(purpose)); }
  bool another_probes_on_this_host() { return held_by_another(byte_on_this_host("any device")); }

 private:
  static struct flock range_at(off_t byte, short type) {
    return {.l_type = type, .l_whence = SEEK_SET, .l_start = byte, .l_len = 1};
  }

  bool try_lock(off_t byte, short type) {
    // Private, since anyone who could read the file could hold a lock on it.
    if (!file_) file_ = FileDescriptor{open(path_.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0600)};
    if (!file_) return type == F_RDLCK || !held_by_another(byte);
    auto range = range_at(byte, type);
    return fcntl(file_.get(), F_OFD_SETLK, &range) == 0 || (errno != EAGAIN && errno != EACCES);
  }

  bool held_by_another(off_t byte) {
    const FileDescriptor opened{file_ ? -1 : open(path_.c_str(), O_RDONLY | O_CLOEXEC)};
    auto range = range_at(byte, F_WRLCK);
    return fcntl((file_ ? file_ : opened).get(), F_OFD_GETLK, &range) == 0 && range.l_type != F_UNLCK;
  }

  std::string path_;
  FileDescriptor file_;
};

}  // namespace copyplan
