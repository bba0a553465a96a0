#pragma once

#include "base/error.hpp"

namespace copyplan {

// A driver is installed and cannot start. That may pass, as it does at boot once Fabric Manager is up.
class DriverNotReady : public Exception {
 public:
  explicit DriverNotReady(const std::string& message) : Exception{Failure::no_such_device, message} {}
};

}  // namespace copyplan
