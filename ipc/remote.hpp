#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>

#include "ipc/service.hpp"

namespace copyplan {

// The daemon on a socket. Throws unreachable if none listens there, as does any call that the daemon leaves
// unanswered for `timeout`; probe and wait last as long as the daemon keeps reporting.
//
// It reconnects by itself after a fork, an idle timeout or a restart of the daemon. It starts no thread,
// raises no SIGPIPE, prints nothing, and leaks no descriptor into an exec. One thread at a time may use it.
std::unique_ptr<Service> connect_service(const std::string& socket_path, Seconds timeout = Seconds{10});

// The admin's limits come with a profile. For a caller that gets none, as while the daemon probes or after it
// has died, the daemon also keeps them in a file beside its socket. They are by device id, and under an API's
// name for that API's other devices.
using PublishedLimits = std::map<std::string, Policy>;

std::string limits_path(const std::string& socket_path);
std::string limits_to_text(const PublishedLimits& limits);

// Unset if a daemon listens there and has yet to publish any. Without a daemon there are none.
std::optional<Policy> published_limits(const std::string& socket_path, const Device& device);

}  // namespace copyplan
