#pragma once

#include <sys/types.h>

#include <chrono>
#include <cstdint>
#include <string>

#include "ipc/socket_file.hpp"

namespace copyplan {

// A socket that anyone may connect to, whose file is removed with this.
class UnixListener {
 public:
  // Replaces a dead socket. Throws if the path is some other file, or a socket still live after `grace`.
  explicit UnixListener(std::string path, std::chrono::milliseconds grace = {});
  ~UnixListener();
  UnixListener(const UnixListener&) = delete;
  UnixListener& operator=(const UnixListener&) = delete;

  SocketFile take() { return std::move(socket_); }

 private:
  std::string path_;
  SocketFile socket_;
  ino_t inode_ = 0;
};

SocketFile listen_on_tcp(const std::string& address, std::uint16_t port);

}  // namespace copyplan
