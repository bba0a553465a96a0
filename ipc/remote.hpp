#pragma once

#include <memory>
#include <string>

#include "ipc/service.hpp"

namespace copyplan {

// The daemon on a socket. Throws unreachable if none listens there, as does any call that the daemon leaves
// unanswered for `patience`; probe and wait last as long as the daemon keeps reporting.
//
// It reconnects by itself after a fork, an idle timeout or a restart of the daemon. It starts no thread,
// raises no SIGPIPE, prints nothing, and leaks no descriptor into an exec. One thread at a time may use it.
std::unique_ptr<Service> connect_service(const std::string& socket_path, Seconds timeout = Seconds{10});

}  // namespace copyplan
