#pragma once

#include <optional>
#include <string>

#include "base/units.hpp"
#include "ipc/socket_file.hpp"

// Each of these does nothing where no service manager started the daemon.
namespace copyplan {

// The listening socket of socket activation, or none.
SocketFile activated_socket();

std::optional<Seconds> watchdog_period();

// Such as "READY=1".
void notify_systemd(const std::string& state);

}  // namespace copyplan
