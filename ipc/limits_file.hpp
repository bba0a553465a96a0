#pragma once

#include <map>
#include <optional>
#include <string>

#include "planner/model/profile.hpp"

// The admin's limits come with a profile. For a caller that gets none, as while the daemon probes or after it
// has died, the daemon also keeps them in a file beside its socket.
namespace copyplan {

// By a device's id. Under an API's name are those for its other devices.
using PublishedLimits = std::map<std::string, Policy>;

std::string limits_path(const std::string& socket_path);
std::string limits_to_text(const PublishedLimits& limits);

// Unset if a daemon listens there and has yet to publish any. Without a daemon there are none.
std::optional<Policy> published_limits(const std::string& socket_path, const Device& device);

}  // namespace copyplan
