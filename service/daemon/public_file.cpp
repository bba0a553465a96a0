#include "service/daemon/public_file.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstdio>

#include "ipc/socket_file.hpp"

namespace copyplan {

int replace_public_file(const std::filesystem::path& path, std::string_view text) {
  const auto draft = path.parent_path() / ("." + path.filename().string() + ".new");
  unlink(draft.c_str());
  const SocketFile file{open(draft.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0644)};
  if (!file) return errno;
  errno = ENOSPC;  // A short write sets none.
  // The reader is another user, and the unit's umask would shut it out.
  if (write(file.get(), text.data(), text.size()) == std::ssize(text) && fchmod(file.get(), 0644) == 0 &&
      std::rename(draft.c_str(), path.c_str()) == 0) {
    return 0;
  }
  const int code = errno;
  unlink(draft.c_str());
  return code;
}

}  // namespace copyplan
