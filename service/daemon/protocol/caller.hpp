#pragma once

#include <exception>
#include <functional>
#include <memory>
#include <string>
#include <string_view>

#include "base/error.hpp"
#include "ipc/server.hpp"
#include "ipc/status.hpp"
#include "ipc/varlink.hpp"
#include "service/daemon/work_queue.hpp"

namespace copyplan {

// Whom one call is to be answered to. Only the event loop's thread may answer.
struct Caller {
  std::shared_ptr<ClientSession> session;
  Counters* counters = nullptr;
  bool more = false;
  bool oneway = false;

  void update(std::string_view reply) const {
    if (more && !oneway) session->update(reply);
  }
  void answer(std::string_view reply) const {
    if (!oneway) session->output() += reply;
    session->finish();
  }
  void answer(std::shared_ptr<const std::string> reply) const {
    session->finish(oneway ? nullptr : std::move(reply));
  }
  void answer_error(std::string_view reply) const {
    ++counters->errors;
    answer(reply);
  }
  void refuse(const std::exception& error) const;
};

// Runs `work` on the queue's thread, and then what it returns on the event loop's. If either throws, the
// caller is refused.
using Continuation = std::function<void()>;
void answer_later(Server& server, WorkQueue& queue, const Caller& caller, std::function<Continuation()> work);

// Answers a call that org.copyplan.planner does not have: org.varlink.service's, or a standard error.
void answer_standard_call(const VarlinkCall& call, const Caller& caller);

}  // namespace copyplan
