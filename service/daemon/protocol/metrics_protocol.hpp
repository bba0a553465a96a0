#pragma once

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
  std::string refusal(std::string_view why) override;
  void handle(std::string_view message, const std::shared_ptr<ClientSession>& session) override;

 private:
  std::string scrape(const Status& status, const Overview& overview, bool with_body);

  Server& server_;
  Supervisor& supervisor_;
  WorkQueue& queue_;
  const PlannerProtocol& planner_;
  MetricsWriter writer_;  // Used on the queue's thread.
};

}  // namespace copyplan
