#pragma once

#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

#include <cstring>
#include <memory>
#include <string>
#include <utility>

#include <fmt/core.h>

#include "base/error.hpp"
#include "ipc/server.hpp"
#include "service/daemon/log.hpp"
#include "service/daemon/systemd.hpp"

namespace copyplan {

// The Unix socket that the daemon answers on: the service manager's, or else its own.
class PlannerSocket {
 public:
  // Throws if it cannot listen.
  explicit PlannerSocket(const std::string& path) : unserved_{systemd::activated_socket()} {
    if (!unserved_) {
      // A daemon that was just killed may still hold the socket, and so may a worker that it was starting.
      own_ = std::make_unique<UnixListener>(path, std::chrono::seconds{1});
      unserved_ = own_->take();
    }
    path_ = bound_path(unserved_);
    inode_ = inode_at(path_);
  }

  bool activated() const { return !own_; }
  const std::string& path() const { return path_; }

  // The socket is served until the result is dropped.
  Server::Registration serve(Server& server, WireProtocol& protocol) {
    return server.listen(std::move(unserved_), protocol);
  }

  // Listens anew if the socket's file has gone, and then returns true, after which the caller must call
  // `serve` again. It logs what it finds.
  bool rebind_if_lost() {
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

 private:
  // Zero if there is no such file.
  static ino_t inode_at(const std::string& path) {
    struct stat facts {};
    return lstat(path.c_str(), &facts) == 0 ? facts.st_ino : 0;
  }

  static std::string bound_path(const FileDescriptor& socket) {
    sockaddr_un address{};
    socklen_t length = sizeof address;
    getsockname(socket.get(), reinterpret_cast<sockaddr*>(&address), &length);
    return {address.sun_path, strnlen(address.sun_path, sizeof address.sun_path)};
  }

  std::string path_;
  std::unique_ptr<UnixListener> own_;
  FileDescriptor unserved_;
  ino_t inode_ = 0;
  std::string failure_;
};

}  // namespace copyplan
