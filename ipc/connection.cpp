#include "ipc/connection.hpp"

#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <cstring>
#include <thread>

#include <fmt/core.h>

#include "base/error.hpp"
#include "base/text.hpp"
#include "ipc/frames.hpp"

namespace copyplan {

using std::chrono::steady_clock;

sockaddr_un unix_address(const std::string& path) {
  sockaddr_un address{.sun_family = AF_UNIX};
  constexpr std::size_t longest = sizeof address.sun_path - 1;
  if (path.empty() || path.size() > longest) {
    throw Exception{Failure::bad_input, fmt::format("a socket's path must have 1 to {} bytes, and {} has {}",
                                                    longest, in_quotes(path), path.size())};
  }
  path.copy(address.sun_path, longest);
  return address;
}

DaemonConnection::DaemonConnection(std::string path, Seconds timeout)
    : path_{std::move(path)},
      socket_{socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0)},
      owner_{getpid()},
      frames_{varlink_delimiter, max_message_bytes} {
  const sockaddr_un address = unix_address(path_);
  const auto start = steady_clock::now();
  while (!socket_ ||
         connect(socket_.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0) {
    const int code = errno;
    // With a full queue, a Unix socket gives nothing to poll for.
    if (code != EAGAIN || steady_clock::now() - start > timeout) {
      throw Exception{code == EACCES ? Failure::not_permitted : Failure::unreachable,
                      fmt::format("cannot reach copypland at {}: {}", printable(path_), std::strerror(code))};
    }
    std::this_thread::sleep_for(std::chrono::milliseconds{2});
  }
}

bool DaemonConnection::usable() const {
  pollfd watched{socket_.get(), POLLIN, 0};
  return owner_ == getpid() && frames_.buffered() == 0 && poll(&watched, 1, 0) == 0;
}

void DaemonConnection::send(std::string_view bytes, Seconds timeout) {
  const auto start = steady_clock::now();
  while (!bytes.empty()) {
    const ssize_t sent = ::send(socket_.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL);
    if (sent >= 0) {
      bytes.remove_prefix(sent);
    } else if (errno == EAGAIN || errno == EINTR) {
      await(POLLOUT, start, timeout);
    } else {
      return;
    }
  }
}

std::string_view DaemonConnection::receive(Seconds timeout) {
  const auto start = steady_clock::now();
  frames_.shrink();
  std::string buffer(16 * KiB, '\0');
  while (true) {
    if (const auto frame = frames_.next()) return *frame;
    if (frames_.overflowed()) {
      throw Exception{Failure::unreachable, fmt::format("the answer at {} is too long", printable(path_))};
    }
    await(POLLIN, start, timeout);
    const ssize_t got = recv(socket_.get(), buffer.data(), buffer.size(), 0);
    if (got > 0) {
      frames_.feed({buffer.data(), static_cast<std::size_t>(got)});
    } else if (got == 0 || (errno != EAGAIN && errno != EINTR)) {
      throw Exception{Failure::unreachable, fmt::format("copypland at {} hung up", printable(path_))};
    }
  }
}

void DaemonConnection::await(short event, steady_clock::time_point start, Seconds timeout) const {
  pollfd watched{socket_.get(), event, 0};
  while (true) {
    const Seconds left = timeout - (steady_clock::now() - start);
    if (left <= Seconds{}) {
      throw Exception{Failure::unreachable, fmt::format("copypland at {} did not answer within {}",
                                                        printable(path_), format_time(timeout))};
    }
    if (poll(&watched, 1, static_cast<int>(std::min(left.count(), 60.0) * 1000) + 1) > 0) return;
  }
}

}  // namespace copyplan
