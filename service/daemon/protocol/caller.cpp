#include "service/daemon/protocol/caller.hpp"

#include "ipc/varlink.hpp"

namespace copyplan {
namespace {

Exception as_error(const std::exception& exception) {
  const auto* error = dynamic_cast<const Exception*>(&exception);
  return {error != nullptr ? error->failure() : Failure::failed, exception.what()};
}

}  // namespace

void Caller::refuse(const std::exception& error) const { answer_error(error_text(as_error(error))); }

void answer_later(Server& server, WorkQueue& queue, const Caller& caller,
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

}  // namespace copyplan
