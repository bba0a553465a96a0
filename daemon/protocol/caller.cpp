#include "daemon/protocol/caller.hpp"

#include "ipc/varlink.hpp"

namespace copyplan {
namespace {

Error as_error(const std::exception& exception) {
  const auto* error = dynamic_cast<const Error*>(&exception);
  return {error != nullptr ? error->failure() : Failure::failed, exception.what()};
}

}  // namespace

void Caller::refuse(const std::exception& error) const { answer_error(error_text(as_error(error))); }

void answer_later(Server& server, Backlog& backlog, const Caller& caller, std::function<Sequel()> work) {
  backlog.add(caller.session->peer().user, [&server, caller, work = std::move(work)] {
    Sequel sequel;
    try {
      sequel = work();
    } catch (const std::exception& error) {
      sequel = [caller, error = as_error(error)] { caller.refuse(error); };
    }
    server.post([caller, sequel = std::move(sequel)] {
      try {
        sequel();
      } catch (const std::exception& error) {
        caller.refuse(error);
      }
    });
  });
}

}  // namespace copyplan
