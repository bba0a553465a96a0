#pragma once

#include <sys/types.h>
#include <sys/un.h>

#include <chrono>
#include <string>
#include <string_view>

#include "base/units.hpp"
#include "ipc/file_descriptor.hpp"
#include "ipc/frames.hpp"

namespace copyplan {

// Throws bad_input if the path does not fit.
sockaddr_un unix_address(const std::string& path);

// A blocking connection to the daemon. Whatever goes wrong with it is an Error, mostly unreachable.
class DaemonConnection {
 public:
  DaemonConnection(std::string path, Seconds timeout);

  // False in a forked child, and once the daemon has hung up.
  bool usable() const;

  // Stops short if the daemon hangs up, so that `receive` can tell why it did.
  void send(std::string_view bytes, Seconds timeout);

  // Valid until the next call.
  std::string_view receive(Seconds timeout);

 private:
  void await(short event, std::chrono::steady_clock::time_point start, Seconds timeout) const;

  std::string path_;
  FileDescriptor socket_;
  pid_t owner_;
  FrameReader frames_;
};

}  // namespace copyplan
