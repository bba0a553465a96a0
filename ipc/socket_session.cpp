#include "ipc/socket_session.hpp"

#include <poll.h>
#include <sys/socket.h>

#include <fmt/core.h>
#include <boost/asio/post.hpp>

#include "base/text.hpp"

namespace copyplan {
namespace {

// With this much unsent, a client's next call waits until it has read.
constexpr std::size_t max_queued_output = 32 * KiB;
constexpr std::size_t max_queued_input = 64 * KiB;

// How long one connection may keep the others waiting.
constexpr std::chrono::microseconds session_turn{100};

// One at a time, so that a new call waits for one turn and not for every flooding connection's.
void give_turns(boost::asio::io_context& io, FairQueue& turns) {
  boost::asio::post(io, [&io, &turns] {
    const FairQueue::Job turn = turns.pop();
    if (!turns.empty()) give_turns(io, turns);
    turn();
  });
}

}  // namespace

SocketSession::SocketSession(boost::asio::io_context& io, FileDescriptor file, Peer peer,
                             WireProtocol& protocol, OpenConnections& connections)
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

void SocketSession::start() {
  ++open_.total;
  ++open_.by_user[peer_.user];
  on_idle_timer();
  read_more();
}

void SocketSession::update(std::string_view reply) {
  if (closed_ || output_.size() > max_queued_output) return;
  output_ += reply;
  advance();
}

void SocketSession::finish(std::shared_ptr<const std::string> shared) {
  shared_output_ = std::move(shared);
  unfinished_ = false;
  if (closed_) return release_slot();
  if (!advancing_) last_active_ = Clock::now();
  advance();
}

void SocketSession::finish_and_close() {
  closing_ = true;
  finish();
}

// Does whatever can be done now, and arranges to be called again.
void SocketSession::advance() {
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
bool SocketSession::handle_messages() {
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
bool SocketSession::flush() {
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

std::size_t SocketSession::write_some(std::string_view bytes) {
  const ssize_t sent = send(socket_.native_handle(), bytes.data(), bytes.size(), MSG_DONTWAIT | MSG_NOSIGNAL);
  if (sent >= 0) return sent;
  if (errno == EAGAIN || errno == EINTR) return 0;
  closing_ = true;
  return bytes.size();
}

void SocketSession::await_writable() {
  if (std::exchange(awaiting_writable_, true)) return;
  socket_.async_wait(boost::asio::socket_base::wait_write,
                     [this, self = shared_from_this()](const boost::system::error_code& error) {
                       awaiting_writable_ = false;
                       last_active_ = Clock::now();
                       error ? close() : advance();
                     });
}

void SocketSession::read_more() {
  if (input_ended_ || std::exchange(reading_, true)) return;
  socket_.async_read_some(boost::asio::buffer(read_buffer_),
                          [this, self = shared_from_this()](const boost::system::error_code& error,
                                                            std::size_t bytes) { on_read(!!error, bytes); });
}

void SocketSession::on_read(bool failed, std::size_t bytes) {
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

// The timer is not moved at each message, but looks at the time of the last when it fires.
void SocketSession::on_idle_timer() {
  if (closed_) return;
  const auto idle = std::chrono::duration_cast<Clock::duration>(limits_.idle);
  const auto now = Clock::now();
  if (now < last_active_ + idle) return watch_idleness(last_active_ + idle);
  if (peer_is_gone()) return close();
  if (awaiting_writable_) return refuse("the replies were not read");
  if (unfinished_ || turn_queued_) return watch_idleness(now + idle);
  refuse(fmt::format("the connection was idle for the limit of {}", format_time(limits_.idle)));
}

void SocketSession::watch_idleness(Clock::time_point when) {
  idle_timer_.expires_at(when);
  idle_timer_.async_wait([this, self = shared_from_this()](const boost::system::error_code& error) {
    if (!error) on_idle_timer();
  });
}

// As opposed to one that has only closed its sending side, and still wants its answers.
bool SocketSession::peer_is_gone() {
  pollfd watched{socket_.native_handle(), 0, 0};
  return poll(&watched, 1, 0) > 0;
}

void SocketSession::refuse(std::string_view why) {
  const std::string reply = protocol_.refusal(why);
  if (flush()) write_some(reply);
  close();
}

void SocketSession::close() {
  if (std::exchange(closed_, true)) return;
  // Else a client could queue any amount of work, by hanging up after each call.
  if (!unfinished_) release_slot();
  boost::system::error_code ignored;
  socket_.close(ignored);
  idle_timer_.cancel();
}

void SocketSession::release_slot() {
  --open_.total;
  if (--open_.by_user[peer_.user] == 0) open_.by_user.erase(peer_.user);
}

}  // namespace copyplan
