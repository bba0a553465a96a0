#pragma once

#include <poll.h>
#include <sys/socket.h>

#include <array>
#include <chrono>
#include <map>
#include <utility>

// After <utility>, which Asio 1.74 needs and does not include.
#include <fmt/core.h>
#include <boost/asio/generic/stream_protocol.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/steady_timer.hpp>

#include "base/text.hpp"
#include "ipc/frames.hpp"
#include "ipc/server.hpp"

namespace copyplan {

// What a server's connections share.
struct OpenConnections {
  int total = 0;
  std::map<uid_t, int> by_user;
  FairQueue turns;  // Of connections that have more calls than fit in one turn.
};

// With this much unsent, a client's next call waits until it has read.
inline constexpr std::size_t max_queued_output = 32 * KiB;
inline constexpr std::size_t max_queued_input = 64 * KiB;

// How long one connection may keep the others waiting.
inline constexpr std::chrono::microseconds session_turn{100};

// One at a time, so that a new call waits for one turn and not for every flooding connection's.
inline void give_turns(boost::asio::io_context& io, FairQueue& turns) {
  boost::asio::post(io, [&io, &turns] {
    const FairQueue::Job turn = turns.pop();
    if (!turns.empty()) give_turns(io, turns);
    turn();
  });
}

class SocketSession final : public ClientSession, public std::enable_shared_from_this<SocketSession> {
 public:
  SocketSession(boost::asio::io_context& io, FileDescriptor file, Peer peer, WireProtocol& protocol,
                OpenConnections& connections)
      : io_{io},
        socket_{io, boost::asio::generic::stream_protocol{AF_UNSPEC, 0}, file.get()},
        idle_timer_{io},
        peer_{std::move(peer)},
        protocol_{protocol},
        limits_{protocol.limits_for(peer_)},
        open_{connections},
        input_{protocol.delimiter(), limits_.message_bytes} {
    file.release();
  }

  void start() {
    ++open_.total;
    ++open_.by_user[peer_.user];
    on_idle_timer();
    read_more();
  }

  const Peer& peer() const override { return peer_; }
  bool closed() const override { return closed_; }
  std::string& output() override { return output_; }

  void update(std::string_view reply) override {
    if (closed_ || output_.size() > max_queued_output) return;
    output_ += reply;
    advance();
  }

  void finish(std::shared_ptr<const std::string> shared = nullptr) override {
    shared_output_ = std::move(shared);
    unfinished_ = false;
    if (closed_) return release_slot();
    if (!advancing_) last_active_ = Clock::now();
    advance();
  }

  void finish_and_close() override {
    closing_ = true;
    finish();
  }

 private:
  using Clock = std::chrono::steady_clock;

  // Does whatever can be done now, and arranges to be called again.
  void advance() {
    if (closed_ || advancing_) return;
    const auto self = shared_from_this();
    advancing_ = true;
    const bool starved = handle_messages();
    advancing_ = false;
    if (input_.overflowed() && !closing_) {
      return refuse(
          fmt::format("the message is longer than the limit of {}", format_size(limits_.message_bytes)));
    }
    if (!flush()) {
      // A client may send a batch of calls before it reads any reply.
      if (input_.buffered() < max_queued_input) read_more();
      return await_writable();
    }
    if (closing_ || (starved && input_ended_)) return close();
    if (unfinished_ && input_ended_ && peer_is_gone()) return close();
    if (starved || unfinished_) {
      // Reading on during a long call is how a hang-up is noticed.
      if (starved || input_.buffered() < read_buffer_.size()) read_more();
    } else if (!std::exchange(turn_queued_, true)) {
      if (open_.turns.empty()) give_turns(io_, open_.turns);
      open_.turns.push(peer_.user, [this, self] {
        turn_queued_ = false;
        advance();
      });
    }
  }

  // Returns whether it stopped for lack of input.
  bool handle_messages() {
    const auto start = Clock::now();
    const std::shared_ptr<ClientSession> self = shared_from_this();
    while (!unfinished_ && !closing_ && !shared_output_ && output_.size() < max_queued_output) {
      const auto message = input_.next();
      if (!message) {
        input_.shrink();
        return true;
      }
      last_active_ = start;
      unfinished_ = true;
      protocol_.handle(*message, self);
      if (input_.buffered() != 0 && Clock::now() - start > session_turn) break;
    }
    return false;
  }

  // Returns whether all is sent.
  bool flush() {
    if (!output_.empty()) output_.erase(0, write_some(output_));
    if (!output_.empty()) return false;
    // Kept for the next call, the buffers of a thousand connections would come to megabytes.
    if (input_.buffered() == 0) output_.shrink_to_fit();
    if (!shared_output_) return true;
    shared_sent_ += write_some(std::string_view{*shared_output_}.substr(shared_sent_));
    if (shared_sent_ < shared_output_->size()) return false;
    shared_output_.reset();
    shared_sent_ = 0;
    return true;
  }

  std::size_t write_some(std::string_view bytes) {
    const ssize_t sent =
        send(socket_.native_handle(), bytes.data(), bytes.size(), MSG_DONTWAIT | MSG_NOSIGNAL);
    if (sent >= 0) return sent;
    if (errno == EAGAIN || errno == EINTR) return 0;
    closing_ = true;
    return bytes.size();
  }

  void await_writable() {
    if (std::exchange(awaiting_writable_, true)) return;
    socket_.async_wait(boost::asio::socket_base::wait_write,
                       [this, self = shared_from_this()](const boost::system::error_code& error) {
                         awaiting_writable_ = false;
                         last_active_ = Clock::now();
                         error ? close() : advance();
                       });
  }

  void read_more() {
    if (input_ended_ || std::exchange(reading_, true)) return;
    socket_.async_read_some(
        boost::asio::buffer(read_buffer_),
        [this, self = shared_from_this()](const boost::system::error_code& error, std::size_t bytes) {
          on_read(!!error, bytes);
        });
  }

  void on_read(bool failed, std::size_t bytes) {
    reading_ = false;
    if (closed_) return;
    input_ended_ = failed;
    input_.feed({read_buffer_.data(), bytes});
    if (bytes == read_buffer_.size()) {
      std::array<char, 16 * KiB> rest;
      const ssize_t got = recv(socket_.native_handle(), rest.data(), rest.size(), MSG_DONTWAIT);
      if (got > 0) input_.feed({rest.data(), static_cast<std::size_t>(got)});
    }
    advance();
  }

  void watch_idleness(Clock::time_point when) {
    idle_timer_.expires_at(when);
    idle_timer_.async_wait([this, self = shared_from_this()](const boost::system::error_code& error) {
      if (!error) on_idle_timer();
    });
  }

  // The timer is not moved at each message, but looks at the time of the last when it fires.
  void on_idle_timer() {
    if (closed_) return;
    const auto idle = std::chrono::duration_cast<Clock::duration>(limits_.idle);
    const auto now = Clock::now();
    if (now < last_active_ + idle) return watch_idleness(last_active_ + idle);
    if (peer_is_gone()) return close();
    if (awaiting_writable_) return refuse("the replies were not read");
    if (unfinished_ || turn_queued_) return watch_idleness(now + idle);
    refuse(fmt::format("the connection was idle for the limit of {}", format_time(limits_.idle)));
  }

  // As opposed to one that has only closed its sending side, and still wants its answers.
  bool peer_is_gone() {
    pollfd watched{socket_.native_handle(), 0, 0};
    return poll(&watched, 1, 0) > 0;
  }

  void refuse(std::string_view why) {
    const std::string reply = protocol_.refusal(why);
    if (flush()) write_some(reply);
    close();
  }

  void close() {
    if (std::exchange(closed_, true)) return;
    // Else a client could queue any amount of work, by hanging up after each call.
    if (!unfinished_) release_slot();
    boost::system::error_code ignored;
    socket_.close(ignored);
    idle_timer_.cancel();
  }

  void release_slot() {
    --open_.total;
    if (--open_.by_user[peer_.user] == 0) open_.by_user.erase(peer_.user);
  }

  boost::asio::io_context& io_;
  boost::asio::generic::stream_protocol::socket socket_;
  boost::asio::steady_timer idle_timer_;
  Peer peer_;
  WireProtocol& protocol_;
  PeerLimits limits_;
  OpenConnections& open_;

  std::array<char, 512> read_buffer_{};  // Small, since each of thousands of connections has one.
  FrameReader input_;
  std::string output_;
  std::shared_ptr<const std::string> shared_output_;
  std::size_t shared_sent_ = 0;
  Clock::time_point last_active_ = Clock::now();

  bool unfinished_ = false;  // The protocol owes an answer.
  bool advancing_ = false;
  bool reading_ = false;
  bool awaiting_writable_ = false;
  bool turn_queued_ = false;
  bool input_ended_ = false;
  bool closing_ = false;
  bool closed_ = false;
};

}  // namespace copyplan
