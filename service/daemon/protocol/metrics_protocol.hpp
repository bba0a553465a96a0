#pragma once

#include <fmt/core.h>

#include "service/daemon/protocol/planner_protocol.hpp"
#include "service/health/monitoring.hpp"

namespace copyplan {

// As much of HTTP as a scraper needs: GET or HEAD of /metrics, one request to a connection.
class MetricsProtocol final : public WireProtocol {
 public:
  MetricsProtocol(Server& server, Supervisor& supervisor, WorkQueue& queue, const PlannerProtocol& planner)
      : server_{server}, supervisor_{supervisor}, queue_{queue}, planner_{planner} {}

  std::string_view delimiter() const override { return "\r\n\r\n"; }
  PeerLimits limits_for(const Peer& /*peer*/) const override { return {8 * KiB, 32, Seconds{10}}; }

  std::string refusal(std::string_view why) override {
    return http_response("400 Bad Request", fmt::format("{}\n", why));
  }

  void handle(std::string_view message, const std::shared_ptr<ClientSession>& session) override {
    const bool get = message.starts_with("GET ");
    if (!get && !message.starts_with("HEAD ")) {
      return send_and_close(*session,
                            http_response("405 Method Not Allowed", "Only GET and HEAD are served.\n"));
    }
    const std::string_view target = message.substr(message.find(' ') + 1);
    if (target.substr(0, target.find_first_of(" ?")) != "/metrics") {
      return send_and_close(*session, http_response("404 Not Found", "The metrics are at /metrics.\n", get));
    }
    const auto overview = supervisor_.overview();
    queue_.add(session->peer().user, [this, session, get, overview, status = planner_.status(*overview)] {
      server_.post(
          [session, response = scrape(status, *overview, get)] { send_and_close(*session, response); });
    });
  }

 private:
  static std::string http_response(std::string_view status, std::string_view body, bool with_body = true,
                                   std::string_view type = "text/plain; charset=utf-8") {
    return fmt::format(
        "HTTP/1.1 {}\r\nContent-Type: {}\r\nContent-Length: {}\r\nAllow: GET, HEAD\r\nConnection: "
        "close\r\n\r\n{}",
        status, type, body.size(), with_body ? body : "");
  }

  static void send_and_close(ClientSession& session, std::string_view response) {
    session.output() += response;
    session.finish_and_close();
  }

  std::string scrape(const Status& status, const Overview& overview, bool with_body) {
    const auto read = [&](const DeviceStatus& device) {
      const std::string& id = device.device.id;
      return DeviceRecord{device, overview.snapshots[overview.find(id).value()].served,
                          supervisor_.history(id)};
    };
    try {
      return http_response("200 OK", writer_.render(status, read, timestamp_now()), with_body,
                           metrics_content_type);
    } catch (const std::exception& error) {
      return http_response("500 Internal Server Error", fmt::format("{}\n", error.what()), with_body);
    }
  }

  Server& server_;
  Supervisor& supervisor_;
  WorkQueue& queue_;
  const PlannerProtocol& planner_;
  MetricsWriter writer_;  // Used on the queue's thread.
};

}  // namespace copyplan
