#pragma once

#include <array>
#include <chrono>
#include <map>
#include <utility>

// After <utility>, which Asio 1.74 needs and does not include.
#include <boost/asio/generic/stream_protocol.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/steady_timer.hpp>

#include "ipc/fair_queue.hpp"
#include "ipc/frames.hpp"
#include "ipc/server.hpp"

namespace copyplan {

// What a server's connections share.
struct OpenConnections {
  int total = 0;
  std::map<uid_t, int> by_user;
  FairQueue turns;  // Of connections that have more calls than fit in one turn.
};

class SocketSession final : public ClientSession, public std::enable_shared_from_this<SocketSession> {
 public:
  SocketSession(boost::asio::io_context& io, FileDescriptor file, Peer peer, WireProtocol& protocol,
                OpenConnections& connections);

  void start();

  const Peer& peer() const override { return peer_; }
  bool closed() const override { return closed_; }
  std::string& output() override { return output_; }
  void update(std::string_view reply) override;
  void finish(std::shared_ptr<const std::string> shared = nullptr) override;
  void finish_and_close() override;

 private:
  using Clock = std::chrono::steady_clock;

  void advance();
  bool handle_messages();
  bool flush();
  std::size_t write_some(std::string_view bytes);
  void await_writable();
  void read_more();
  void on_read(bool failed, std::size_t bytes);
  void watch_idleness(Clock::time_point when);
  void on_idle_timer();
  bool peer_is_gone();
  void refuse(std::string_view why);
  void close();
  void release_slot();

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
