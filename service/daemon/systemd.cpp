#include "service/daemon/systemd.hpp"

#include <sys/socket.h>
#include <systemd/sd-daemon.h>

#include <cstdint>

#include "base/error.hpp"

namespace copyplan {

SocketFile activated_socket() {
  const int count = sd_listen_fds(1);
  if (count <= 0) return {};
  // Peer credentials, on which permissions rest, exist only on a Unix socket.
  if (count > 1 || sd_is_socket_unix(SD_LISTEN_FDS_START, SOCK_STREAM, 1, nullptr, 0) <= 0) {
    throw Exception{Failure::bad_input, "socket activation must pass one listening Unix stream socket"};
  }
  return SocketFile{SD_LISTEN_FDS_START};
}

std::optional<Seconds> watchdog_period() {
  std::uint64_t microseconds = 0;
  if (sd_watchdog_enabled(1, &microseconds) <= 0) return std::nullopt;
  return Seconds{static_cast<double>(microseconds) / 1e6};
}

void notify_systemd(const std::string& state) { sd_notify(0, state.c_str()); }

}  // namespace copyplan
