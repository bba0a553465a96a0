#pragma once

#include <list>
#include <memory>
#include <optional>

#include "ipc/service_json.hpp"
#include "ipc/varlink.hpp"
#include "service/daemon/log.hpp"
#include "service/daemon/protocol/caller.hpp"
#include "service/daemon/supervisor.hpp"

namespace copyplan {

inline std::string progress_reply(const ProbeProgress& progress) {
  return reply_text({{"progress", json_of(progress, all_digits)}}, true);
}

// The calls of Wait and Probe that are yet to be answered.
class LongCalls {
 public:
  LongCalls(Server& server, Supervisor& supervisor, std::function<Status()> status)
      : server_{server}, supervisor_{supervisor}, status_{std::move(status)} {}

  void wait(const Caller& caller, std::optional<Seconds> timeout) {
    if (supervisor_.overview()->awaited().empty()) return caller.answer(status_reply(false));
    drop_hung_up();
    const auto waiter = waiters_.insert(waiters_.end(), {caller});
    start_heartbeat();
    if (!timeout) return;
    waiter->timeout = server_.after(*timeout, [this, waiter] {
      const std::string awaited = supervisor_.overview()->awaited();
      const Caller late = waiter->caller;
      waiters_.erase(waiter);
      if (awaited.empty()) return late.answer(status_reply(false));
      late.refuse(Exception{Failure::not_ready, "the wait timed out, and " + awaited});
    });
  }

  // The probe goes on if its caller hangs up: a profile is of use to everyone.
  void probe(const Caller& caller, ProbeOrder order) {
    if (caller.oneway) {
      supervisor_.submit({std::move(order),
                          {},
                          [](const auto& /*outcomes*/) {},
                          [](const Exception& error) { log_line(Severity::warning, error.what()); }});
      return caller.session->finish();
    }
    const auto waiting =
        probe_callers_.insert(probe_callers_.end(), {caller, {order.device, 0, "waiting for its turn"}});
    const auto conclude = [this, waiting](std::function<void(const Caller&)> answer) {
      server_.post([this, waiting, answer = std::move(answer)] {
        const Caller done = waiting->caller;
        probe_callers_.erase(waiting);
        answer(done);
      });
    };
    Supervisor::ProbeJob job{std::move(order)};
    job.observer = [this, waiting](const ProbeProgress& progress) {
      server_.post([waiting, progress] {
        waiting->progress = progress;
        waiting->caller.update(progress_reply(progress));
      });
    };
    job.done = [conclude](const std::vector<ProbeOutcome>& outcomes) {
      conclude([reply = reply_text({{"outcomes", json_of(outcomes, all_digits)}})](const Caller& done) {
        done.answer(reply);
      });
    };
    job.refused = [conclude](const Exception& error) {
      conclude([error](const Caller& done) { done.refuse(error); });
    };
    supervisor_.submit(std::move(job));
    start_heartbeat();
  }

  // After the overview has changed.
  void review() {
    if (waiters_.empty() || !supervisor_.overview()->awaited().empty()) return;
    const auto reply = std::make_shared<const std::string>(status_reply(false));
    // An answer lets that connection's next call in, which may be another Wait.
    for (const Waiter& waiter : std::exchange(waiters_, {})) waiter.caller.answer(reply);
  }

 private:
  struct Waiter {
    Caller caller;
    Server::Registration timeout;
  };
  struct ProbeCaller {
    Caller caller;
    ProbeProgress progress;
  };

  void drop_hung_up() {
    std::erase_if(waiters_, [](const Waiter& waiter) {
      const bool gone = waiter.caller.session->closed();
      if (gone) waiter.caller.session->finish();
      return gone;
    });
  }

  void send_heartbeat() {
    drop_hung_up();
    if (waiters_.empty() && probe_callers_.empty()) return heartbeat_.reset();
    const std::string reply = status_reply(true);
    for (const Waiter& waiter : waiters_) waiter.caller.update(reply);
    for (const ProbeCaller& waiting : probe_callers_) waiting.caller.update(progress_reply(waiting.progress));
  }

  void start_heartbeat() {
    if (!heartbeat_) heartbeat_ = server_.every(heartbeat_interval, [this] { send_heartbeat(); });
  }

  std::string status_reply(bool continues) const {
    return reply_text({{"status", service_status_to_json(status_())}}, continues);
  }

  Server& server_;
  Supervisor& supervisor_;
  std::function<Status()> status_;
  std::list<Waiter> waiters_;
  std::list<ProbeCaller> probe_callers_;
  Server::Registration heartbeat_;  // Only while there is such a call, so that an idle daemon sleeps.
};

}  // namespace copyplan
