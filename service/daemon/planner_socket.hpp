#pragma once

#include <memory>
#include <string>

#include "ipc/server.hpp"

namespace copyplan {

// The Unix socket that the daemon answers on: the service manager's, or else its own.
class PlannerSocket {
 public:
  // Throws if it cannot listen.
  explicit PlannerSocket(const std::string& path);

  bool activated() const { return !own_; }
  const std::string& path() const { return path_; }

  // The socket is served until the result is dropped.
  Server::Registration serve(Server& server, WireProtocol& protocol) {
    return server.listen(std::move(unserved_), protocol);
  }

  // Listens anew if the socket's file has gone, and then returns true: `serve` is due. It logs what it finds.
  bool rebind_if_lost();

 private:
  std::string path_;
  std::unique_ptr<UnixListener> own_;
  FileDescriptor unserved_;
  ino_t inode_ = 0;
  std::string failure_;
};

}  // namespace copyplan
