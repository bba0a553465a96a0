#pragma once

#include <sys/types.h>

#include <chrono>
#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/file_descriptor.hpp"
#include "base/units.hpp"

// A single-threaded server of delimited messages. Only Server::post may be called from another thread.
namespace copyplan {

// Work in which users take turns, so that one cannot queue ahead of all the others.
class FairQueue {
 public:
  using Job = std::function<void()>;

  bool empty() const { return queues_.empty(); }
  void push(uid_t user, Job job) { queues_[user].push_back(std::move(job)); }

  // It must not be empty.
  Job pop() {
    auto queue = queues_.upper_bound(last_user_);
    if (queue == queues_.end()) queue = queues_.begin();
    last_user_ = queue->first;
    Job job = std::move(queue->second.front());
    queue->second.pop_front();
    if (queue->second.empty()) queues_.erase(queue);
    return job;
  }

 private:
  std::map<uid_t, std::deque<Job>> queues_;
  uid_t last_user_ = 0;
};

// The client's credentials, from the kernel. Over TCP there is none, and the user is -1.
struct Peer {
  uid_t user = static_cast<uid_t>(-1);
  std::vector<gid_t> groups;
  bool in_our_pid_namespace = false;  // False in a container, and if its process has ended.
};

// A connection. Its next message is handled only when the last one is finished.
class ClientSession {
 public:
  virtual ~ClientSession() = default;

  virtual const Peer& peer() const = 0;
  virtual bool closed() const = 0;

  // Replies are appended to this.
  virtual std::string& output() = 0;

  // Sends an interim reply, unless the client is behind with reading.
  virtual void update(std::string_view reply) = 0;

  // `shared` follows the output without being copied.
  virtual void finish(std::shared_ptr<const std::string> shared = nullptr) = 0;
  virtual void finish_and_close() = 0;
};

struct PeerLimits {
  std::size_t message_bytes = 0;
  int connections = 0;
  Seconds idle{};
  bool privileged = false;  // It gets in even when the server is full.
};

class WireProtocol {
 public:
  virtual ~WireProtocol() = default;

  virtual std::string_view delimiter() const = 0;
  virtual PeerLimits limits_for(const Peer& peer) const = 0;
  virtual void connected() {}

  // The final reply to a client that went past a limit.
  virtual std::string refusal(std::string_view why) = 0;

  // Must finish the session once, now or later. `message` lasts for this call only.
  virtual void handle(std::string_view message, const std::shared_ptr<ClientSession>& session) = 0;
};

class Server {
 public:
  // The listener, timer or watch ends when the last copy is dropped.
  using Registration = std::shared_ptr<void>;

  Server();
  ~Server();

  [[nodiscard]] Registration listen(FileDescriptor listener, WireProtocol& protocol);
  [[nodiscard]] Registration after(Seconds delay, std::function<void()> action);
  [[nodiscard]] Registration every(Seconds period, std::function<void()> action);
  [[nodiscard]] Registration when_readable(FileDescriptor file, std::function<void(int)> action);

  void post(std::function<void()> action);
  void run();
  void stop();

 private:
  struct Loop;
  std::unique_ptr<Loop> loop_;
};

// A socket that anyone may connect to, whose file is removed with this.
class UnixListener {
 public:
  // Replaces a dead socket. Throws if the path is some other file, or a socket still live after `grace`.
  explicit UnixListener(std::string path, std::chrono::milliseconds grace = {});
  ~UnixListener();
  UnixListener(const UnixListener&) = delete;
  UnixListener& operator=(const UnixListener&) = delete;

  FileDescriptor take() { return std::move(socket_); }

 private:
  std::string path_;
  FileDescriptor socket_;
  ino_t inode_ = 0;
};

FileDescriptor listen_on_tcp(const std::string& address, std::uint16_t port);

}  // namespace copyplan
