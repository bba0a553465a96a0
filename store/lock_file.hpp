#pragma once

#include <sys/types.h>

#include <string>
#include <string_view>

namespace copyplan {

// DATABASE.lock: how the processes that share a database keep out of each other's way. The kernel releases a
// lock when its holder ends. Locks on the database itself would clash with SQLite's on NFS.
class LockFile {
 public:
  enum class Purpose { daemon, repair };

  explicit LockFile(const std::string& database_path) : path_{database_path + ".lock"} {}
  ~LockFile();
  LockFile(const LockFile&) = delete;
  LockFile& operator=(const LockFile&) = delete;

  // False only if another holds it: a disk that takes no lock must not keep answers from coming.
  bool try_lock(Purpose purpose);

  // Likewise, the turn to probe one device of this host. Other devices and hosts have turns of their own.
  bool try_lock_device(std::string_view uuid);

  // Whether the file that it has open is no longer at its path, where others would look for its locks.
  bool removed() const;
  void release();

  // These create no file.
  bool held_by_another(Purpose purpose);
  bool another_probes_on_this_host();

 private:
  bool try_lock(off_t byte, short type);
  bool held_by_another(off_t byte);

  std::string path_;
  int descriptor_ = -1;
};

}  // namespace copyplan
