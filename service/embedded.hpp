#pragma once

#include <functional>
#include <memory>
#include <string>
#include <string_view>

#include "ipc/service.hpp"

namespace copyplan {

struct EmbeddedOptions {
  std::string database;           // It is created, with its folders, if need be.
  Effort effort = Effort::quick;  // Of a probe that nobody asked for. One that is ordered is normal.
  ProbeObserver observer;         // Sees those probes. May be empty.
  std::function<void(std::string_view)> warn;  // Hears of a database that opening it set aside. May be empty.
};

// The service without a daemon. `profile` first probes a device that has no valid profile, and `wait` every
// such device; `profile_for` measures only the core curves, if those will do. Several processes and hosts may
// share one database: each has its own devices, and they take turns to probe the same one. Drivers are
// started only if the host's devices, drivers or their environment have changed since the last run.
std::unique_ptr<Service> open_embedded_service(EmbeddedOptions options);

}  // namespace copyplan
