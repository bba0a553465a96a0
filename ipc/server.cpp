#include "ipc/server.hpp"

#include <fcntl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include <fstream>

#include "ipc/socket_session.hpp"

#include <fmt/core.h>
#include <boost/asio/posix/stream_descriptor.hpp>
#include <boost/asio/post.hpp>

namespace copyplan {
namespace {

namespace asio = boost::asio;

constexpr rlim_t most_connections = 8192;
constexpr rlim_t spare_descriptors = 64;  // For the database, a worker and admins.

// Raises the limit on open files as far as that takes.
int connection_capacity() {
  rlimit files{};
  getrlimit(RLIMIT_NOFILE, &files);
  files.rlim_cur = std::max(files.rlim_cur, std::min(files.rlim_max, 2 * most_connections));
  setrlimit(RLIMIT_NOFILE, &files);
  const rlim_t spare = std::min(spare_descriptors, files.rlim_cur / 2);
  return static_cast<int>(std::min(most_connections, files.rlim_cur - spare));
}

// A process has a number in its own PID namespace and in each one around that, and the file lists them. Unset
// if the process has ended, or is hidden.
std::optional<std::ptrdiff_t> pid_namespace_depth(const std::string& path) {
  std::ifstream file{path};
  if (!file) return std::nullopt;
  for (std::string line; std::getline(file, line);) {
    if (!line.starts_with("NSpid:")) continue;
    return line.ends_with("-1") ? std::nullopt : std::optional{std::ranges::count(line, '\t')};
  }
  return 0;  // This kernel has no PID namespaces.
}

// The kernel gives 0 for a process outside ours and those within it. A pidfd also shows a process that
// hidepid= hides, but needs Linux 5.5.
bool is_in_our_pid_namespace(pid_t pid) {
  static const auto ours = pid_namespace_depth("/proc/self/status");
  if (pid <= 0) return false;
  const FileDescriptor process{static_cast<int>(syscall(SYS_pidfd_open, pid, 0))};
  auto depth = pid_namespace_depth(fmt::format("/proc/self/fdinfo/{}", process.get()));
  if (depth.value_or(0) == 0) depth = pid_namespace_depth(fmt::format("/proc/{}/status", pid));
  return depth && depth == ours;
}

Peer peer_of(int socket) {
  ucred credentials{};
  socklen_t length = sizeof credentials;
  if (getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &credentials, &length) != 0) return {};
  Peer peer{credentials.uid};
  length = 0;
  getsockopt(socket, SOL_SOCKET, SO_PEERGROUPS, nullptr, &length);
  peer.groups.resize(length / sizeof(gid_t));
  if (getsockopt(socket, SOL_SOCKET, SO_PEERGROUPS, peer.groups.data(), &length) != 0) peer.groups.clear();
  peer.groups.push_back(credentials.gid);
  // Now, since the number may be another process's by the time of a call.
  peer.in_our_pid_namespace = is_in_our_pid_namespace(credentials.pid);
  return peer;
}

// Handlers hold this and Timer weakly, so that dropping the registration cancels them.
class ReadWatch : public std::enable_shared_from_this<ReadWatch> {
 public:
  // The action returns false to be left alone for a moment.
  ReadWatch(asio::io_context& io, FileDescriptor file, std::function<bool(int)> action)
      : file_{io, file.release()}, pause_{io}, action_{std::move(action)} {}

  void arm() {
    file_.async_wait(asio::posix::descriptor_base::wait_read, [weak = weak_from_this()](const auto& error) {
      if (const auto self = weak.lock(); self && !error) self->fire();
    });
  }

 private:
  void fire() {
    if (action_(file_.native_handle())) return arm();
    pause_.expires_after(std::chrono::milliseconds{50});
    pause_.async_wait([weak = weak_from_this()](const auto& /*error*/) {
      if (const auto self = weak.lock()) self->arm();
    });
  }

  asio::posix::stream_descriptor file_;
  asio::steady_timer pause_;
  std::function<bool(int)> action_;
};

class Timer : public std::enable_shared_from_this<Timer> {
 public:
  Timer(asio::io_context& io, Seconds delay, bool repeats, std::function<void()> action)
      : timer_{io}, delay_{delay}, repeats_{repeats}, action_{std::move(action)} {}

  void arm() {
    timer_.expires_after(std::chrono::duration_cast<asio::steady_timer::duration>(delay_));
    timer_.async_wait([weak = weak_from_this()](const auto& error) {
      const auto self = weak.lock();
      if (!self || error) return;
      if (self->repeats_) self->arm();
      self->action_();
    });
  }

 private:
  asio::steady_timer timer_;
  Seconds delay_;
  bool repeats_;
  std::function<void()> action_;
};

template <class Watcher, class... Arguments>
Server::Registration armed(Arguments&&... arguments) {
  auto watcher = std::make_shared<Watcher>(std::forward<Arguments>(arguments)...);
  watcher->arm();
  return watcher;
}

}  // namespace

struct Server::Loop {
  asio::io_context io{1};
  int capacity = connection_capacity();
  OpenConnections connections;

  // Returns false when out of descriptors or memory, which would else make the loop spin.
  bool accept_some(int listener, WireProtocol& protocol) {
    for (int turn = 0; turn < 16; ++turn) {
      FileDescriptor file{accept4(listener, nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK)};
      if (!file) return errno == EAGAIN || errno == ECONNABORTED || errno == EINTR;
      admit(std::move(file), protocol);
    }
    return true;
  }

  void admit(FileDescriptor file, WireProtocol& protocol) {
    protocol.connected();
    Peer peer = peer_of(file.get());
    const PeerLimits limits = protocol.limits_for(peer);
    const auto open = connections.by_user.find(peer.user);
    std::string why;
    if (open != connections.by_user.end() && open->second >= limits.connections) {
      why = fmt::format("this user is at the limit of {} connections", limits.connections);
    } else if (connections.total >= capacity && !limits.privileged) {
      why = fmt::format("the daemon is at its limit of {} connections", capacity);
    } else {
      return std::make_shared<SocketSession>(io, std::move(file), std::move(peer), protocol, connections)
          ->start();
    }
    const std::string reply = protocol.refusal(why);
    send(file.get(), reply.data(), reply.size(), MSG_NOSIGNAL);
  }
};

Server::Server() : loop_{std::make_unique<Loop>()} {}
Server::~Server() = default;

Server::Registration Server::listen(FileDescriptor listener, WireProtocol& protocol) {
  fcntl(listener.get(), F_SETFL, O_NONBLOCK);
  return armed<ReadWatch>(loop_->io, std::move(listener),
                          [this, &protocol](int file) { return loop_->accept_some(file, protocol); });
}

Server::Registration Server::after(Seconds delay, std::function<void()> action) {
  return armed<Timer>(loop_->io, delay, false, std::move(action));
}

Server::Registration Server::every(Seconds period, std::function<void()> action) {
  return armed<Timer>(loop_->io, period, true, std::move(action));
}

Server::Registration Server::when_readable(FileDescriptor file, std::function<void(int)> action) {
  return armed<ReadWatch>(loop_->io, std::move(file), [action = std::move(action)](int readable) {
    action(readable);
    return true;
  });
}

void Server::post(std::function<void()> action) { asio::post(loop_->io, std::move(action)); }
void Server::run() { loop_->io.run(); }
void Server::stop() { loop_->io.stop(); }

}  // namespace copyplan
