#include "service/daemon/planner_socket.hpp"

#include <sys/socket.h>
#include <sys/stat.h>

#include <cstring>
#include <utility>

#include <fmt/core.h>

#include "base/error.hpp"
#include "service/daemon/log.hpp"
#include "service/daemon/systemd.hpp"

namespace copyplan {
namespace {

// Zero if there is no such file.
ino_t inode_at(const std::string& path) {
  struct stat facts {};
  return lstat(path.c_str(), &facts) == 0 ? facts.st_ino : 0;
}

std::string bound_path(const SocketFile& socket) {
  sockaddr_un address{};
  socklen_t length = sizeof address;
  getsockname(socket.get(), reinterpret_cast<sockaddr*>(&address), &length);
  return {address.sun_path, strnlen(address.sun_path, sizeof address.sun_path)};
}

}  // namespace

PlannerSocket::PlannerSocket(const std::string& path) : unserved_{activated_socket()} {
  if (!unserved_) {
    // A daemon that was just killed may still hold the socket, and so may a worker that it was starting.
    own_ = std::make_unique<UnixListener>(path, std::chrono::seconds{1});
    unserved_ = own_->take();
  }
  path_ = bound_path(unserved_);
  inode_ = inode_at(path_);
}

bool PlannerSocket::rebind_if_lost() {
  // A socket that was handed over may have no file that this process can see.
  if (inode_ == 0 || inode_at(path_) == inode_) return false;
  try {
    own_ = std::make_unique<UnixListener>(path_);
  } catch (const Exception& error) {
    if (std::exchange(failure_, error.what()) == error.what()) return false;
    log_line(Severity::error,
             fmt::format("the socket was deleted or replaced, so no new client can connect; {}{}",
                         error.what(), activated() ? "; run `systemctl restart copyplan.socket`" : ""));
    return false;
  }
  unserved_ = own_->take();
  inode_ = inode_at(path_);
  failure_.clear();
  log_line(Severity::warning, path_ + " was deleted or replaced; listening there again");
  return true;
}

}  // namespace copyplan
