#pragma once

#include <fcntl.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <cstddef>
#include <cstdlib>
#include <optional>
#include <string>

#include "base/error.hpp"
#include "base/file_descriptor.hpp"
#include "base/units.hpp"

// The protocols of sd_notify(3), sd_watchdog_enabled(3) and sd_listen_fds(3), so that the daemon needs no
// libsystemd. Each does nothing where no service manager started the daemon.
namespace copyplan::systemd {

// Removes the variable, so that no worker takes it for its own. It is 0 if it was not set.
inline long take_number(const char* variable) {
  const char* const text = std::getenv(variable);
  const long number = text ? std::strtol(text, nullptr, 10) : 0;
  unsetenv(variable);
  return number;
}

inline void notify(const std::string& state) {
  const char* const path = std::getenv("NOTIFY_SOCKET");
  if (!path) return;
  sockaddr_un address{.sun_family = AF_UNIX};
  const std::size_t length = std::string_view{path}.copy(address.sun_path, sizeof address.sun_path);
  if (path[0] == '@') address.sun_path[0] = '\0';  // The name is in the abstract namespace.
  const FileDescriptor sender{socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0)};
  sendto(sender.get(), state.data(), state.size(), MSG_NOSIGNAL, reinterpret_cast<const sockaddr*>(&address),
         static_cast<socklen_t>(offsetof(sockaddr_un, sun_path) + length));
}

inline std::optional<Seconds> watchdog_period() {
  const long process = take_number("WATCHDOG_PID");
  const long microseconds = take_number("WATCHDOG_USEC");
  if (microseconds <= 0 || (process != 0 && process != getpid())) return std::nullopt;
  return Seconds{static_cast<double>(microseconds) / 1e6};
}

// The listening socket of socket activation, or none.
inline FileDescriptor activated_socket() {
  constexpr int first = 3;
  const long process = take_number("LISTEN_PID");
  const long count = take_number("LISTEN_FDS");
  unsetenv("LISTEN_FDNAMES");
  if (process != getpid() || count <= 0) return {};
  const auto has = [](int option, int wanted) {
    int value = 0;
    socklen_t size = sizeof value;
    return getsockopt(first, SOL_SOCKET, option, &value, &size) == 0 && value == wanted;
  };
  // Peer credentials, on which permissions rest, exist only on a Unix socket.
  if (count > 1 || !has(SO_DOMAIN, AF_UNIX) || !has(SO_TYPE, SOCK_STREAM) || !has(SO_ACCEPTCONN, 1))
    throw Exception{Failure::bad_input, "socket activation must pass one listening Unix stream socket"};
  fcntl(first, F_SETFD, FD_CLOEXEC);
  return FileDescriptor{first};
}

}  // namespace copyplan::systemd
