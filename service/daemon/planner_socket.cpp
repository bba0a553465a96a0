#include "service/daemon/planner_socket.hpp"

#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <systemd/sd-daemon.h>

#include <cstring>
#include <utility>

#include <fmt/core.h>

#include "base/error.hpp"
#include "service/daemon/log.hpp"

namespace copyplan {
namespace {

// Zero if there is no such file.
ino_t inode_at(const std::string& path) {
  struct stat facts {};
  return lstat(path.c_str(), &facts) == 0 ? facts.st_ino : 0;
}

std::string bound_path(const FileDescriptor& socket) {
  sockaddr_un address{};
  socklen_t length = sizeof address;
  getsockname(socket.get(), reinterpret_cast<sockaddr*>(&address), &length);
  return {address.sun_path, strnlen(address.sun_path, sizeof address.sun_path)};
}

// The listening socket of socket activation, or none.
FileDescriptor activated_socket() {
  const int count = sd_listen_fds(1);
  if (count <= 0) return {};
  // Peer credentials, on which permissions rest, exist only on a Unix socket.
  if (count > 1 || sd_is_socket_unix(SD_LISTEN_FDS_START, SOCK_STREAM, 1, nullptr, 0) <= 0) {
    throw Exception{Failure::bad_input, "socket activation must pass one listening Unix stream socket"};
  }
  return FileDescriptor{SD_LISTEN_FDS_START};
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
