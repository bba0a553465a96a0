#pragma once

#include <exception>
#include <functional>
#include <memory>
#include <string>
#include <string_view>

#include "base/error.hpp"
#include "ipc/server.hpp"
#include "ipc/service.hpp"
#include "ipc/varlink.hpp"
#include "service/daemon/work_queue.hpp"

namespace copyplan {

inline Exception as_error(const std::exception& exception) {
  const auto* error = dynamic_cast<const Exception*>(&exception);
  return {error != nullptr ? error->failure() : Failure::failed, exception.what()};
}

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
  void refuse(const std::exception& error) const { answer_error(error_text(as_error(error))); }
};

using Continuation = std::function<void()>;

// Runs `work` on the queue's thread, and then what it returns on the event loop's. If either throws, the
// caller is refused.
inline void answer_later(Server& server, WorkQueue& queue, const Caller& caller,
                         std::function<Continuation()> work) {
  queue.add(caller.session->peer().user, [&server, caller, work = std::move(work)] {
    Continuation continuation;
    try {
      continuation = work();
    } catch (const std::exception& error) {
      continuation = [caller, error = as_error(error)] { caller.refuse(error); };
    }
    server.post([caller, continuation = std::move(continuation)] {
      try {
        continuation();
      } catch (const std::exception& error) {
        caller.refuse(error);
      }
    });
  });
}

inline constexpr std::string_view standard_interface = "org.varlink.service";
inline constexpr std::string_view standard_description = R"(# What every Varlink service offers.
interface org.varlink.service

method GetInfo() -> (vendor: string, product: string, version: string, url: string, interfaces: []string)

method GetInterfaceDescription(interface: string) -> (description: string)

error InterfaceNotFound (interface: string)
error MethodNotFound (method: string)
error MethodNotImplemented (method: string)
error InvalidParameter (parameter: string)
)";

inline void answer_description(const Json& parameters, const Caller& caller) {
  const auto named = parameters.find("interface");
  if (named == parameters.end() || !named->is_string()) {
    return caller.answer_error(
        error_text("org.varlink.service.InvalidParameter", {{"parameter", "interface"}}));
  }
  const auto& name = named->get_ref<const std::string&>();
  if (name != planner_interface && name != standard_interface) {
    return caller.answer_error(error_text("org.varlink.service.InterfaceNotFound", {{"interface", name}}));
  }
  caller.answer(
      reply_text({{"description", name == planner_interface ? std::string_view{planner_description()}
                                                            : standard_description}}));
}

// Answers a call that org.copyplan.planner does not have: org.varlink.service's, or a standard error.
inline void answer_standard_call(const VarlinkCall& call, const Caller& caller) {
  if (call.method == "org.varlink.service.GetInfo") {
    return caller.answer(reply_text({{"vendor", "copyplan"},
                                     {"product", "copypland"},
                                     {"version", COPYPLAN_VERSION},
                                     {"url", ""},
                                     {"interfaces", Json::array({standard_interface, planner_interface})}}));
  }
  if (call.method == "org.varlink.service.GetInterfaceDescription") {
    return answer_description(call.parameters, caller);
  }
  const std::string interface = call.method.substr(0, call.method.rfind('.'));
  caller.answer_error(interface == planner_interface || interface == standard_interface
                          ? error_text("org.varlink.service.MethodNotFound", {{"method", call.method}})
                          : error_text("org.varlink.service.InterfaceNotFound", {{"interface", interface}}));
}

}  // namespace copyplan
