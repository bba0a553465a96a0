#pragma once

#include <sys/types.h>

#include <chrono>
#include <string>
#include <string_view>

#include "base/units.hpp"
#include "ipc/frames.hpp"
#include "ipc/socket_file.hpp"

namespace copyplan {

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
  SocketFile socket_;
  pid_t owner_;
  FrameReader frames_;
};

}  // namespace copyplan
