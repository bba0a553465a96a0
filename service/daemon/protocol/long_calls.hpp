#pragma once

#include <list>
#include <memory>
#include <optional>

#include "service/daemon/protocol/caller.hpp"
#include "service/daemon/supervisor.hpp"

namespace copyplan {

// The calls of Wait and Probe that are yet to be answered.
class LongCalls {
 public:
  LongCalls(Server& server, Supervisor& supervisor, std::function<Status()> status)
      : server_{server}, supervisor_{supervisor}, status_{std::move(status)} {}

  void wait(const Caller& caller, std::optional<Seconds> timeout);
  void probe(const Caller& caller, ProbeOrder order);

  // After the overview has changed.
  void review();

 private:
  struct Waiter {
    Caller caller;
    Server::Registration timeout;
  };
  struct ProbeCaller {
    Caller caller;
    ProbeProgress progress;
  };

  void drop_hung_up();
  void send_heartbeat();
  void start_heartbeat();
  std::string status_reply(bool continues) const;

  Server& server_;
  Supervisor& supervisor_;
  std::function<Status()> status_;
  std::list<Waiter> waiters_;
  std::list<ProbeCaller> probe_callers_;
  Server::Registration heartbeat_;  // Only while there is such a call, so that an idle daemon sleeps.
};

}  // namespace copyplan
