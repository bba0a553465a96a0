#pragma once

#include <poll.h>
#include <sys/socket.h>
#include <sys/types.h>
#include <sys/un.h>
#include <unistd.h>

#include <chrono>
#include <cstring>
#include <string>
#include <string_view>
#include <thread>

#include <fmt/core.h>

#include "base/error.hpp"
#include "base/file_descriptor.hpp"
#include "base/text.hpp"
#include "base/units.hpp"
#include "ipc/frames.hpp"

namespace copyplan {

// Throws bad_input if the path does not fit.
inline sockaddr_un unix_address(const std::string& path) {
  sockaddr_un address{.sun_family = AF_UNIX};
  constexpr std::size_t longest = sizeof address.sun_path - 1;
  if (path.empty() || path.size() > longest) {
    throw Exception{Failure::bad_input, fmt::format("a socket's path must have 1 to {} bytes, and {} has {}",
                                                    longest, in_quotes(path), path.size())};
  }
  path.copy(address.sun_path, longest);
  return address;
}

// A blocking connection to the daemon. Whatever goes wrong with it is an Error, mostly unreachable.
class DaemonConnection {
 public:
  DaemonConnection(std::string path, Seconds timeout)
      : path_{std::move(path)},
        socket_{socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0)},
        owner_{getpid()},
        frames_{varlink_delimiter, max_message_bytes} {
    const sockaddr_un address = unix_address(path_);
    const auto start = Clock::now();
    while (!socket_ ||
           connect(socket_.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0) {
      const int code = errno;
      // With a full queue, a Unix socket gives nothing to poll for.
      if (code != EAGAIN || Clock::now() - start > timeout) {
        throw Exception{
            code == EACCES ? Failure::not_permitted : Failure::unreachable,
            fmt::format("cannot reach copypland at {}: {}", printable(path_), std::strerror(code))};
      }
      std::this_thread::sleep_for(std::chrono::milliseconds{2});
    }
  }

  // False in a forked child, and once the daemon has hung up.
  bool usable() const {
    pollfd watched{socket_.get(), POLLIN, 0};
    return owner_ == getpid() && frames_.buffered() == 0 && poll(&watched, 1, 0) == 0;
  }

  // Stops short if the daemon hangs up, so that `receive` can tell why it did.
  void send(std::string_view bytes, Seconds timeout) {
    const auto start = Clock::now();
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

  // Valid until the next call.
  std::string_view receive(Seconds timeout) {
    const auto start = Clock::now();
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

 private:
  using Clock = std::chrono::steady_clock;

  void await(short event, Clock::time_point start, Seconds timeout) const {
    pollfd watched{socket_.get(), event, 0};
    while (true) {
      const Seconds left = timeout - (Clock::now() - start);
      if (left <= Seconds{}) {
        throw Exception{Failure::unreachable, fmt::format("copypland at {} did not answer within {}",
                                                          printable(path_), format_time(timeout))};
      }
      if (poll(&watched, 1, static_cast<int>(std::min(left.count(), 60.0) * 1000) + 1) > 0) return;
    }
  }

  std::string path_;
  FileDescriptor socket_;
  pid_t owner_;
  FrameReader frames_;
};

}  // namespace copyplan
