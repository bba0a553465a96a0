#pragma once

#include <cstdint>

#include "intercept/opencl/loader.hpp"

namespace copyplan::intercept::opencl {

struct KnownDevice {
  std::uint8_t row = 0;
  bool shares_memory = false;  // With the host, so that a buffer in host memory never moves.
};

KnownDevice device_of(cl_command_queue queue);
KnownDevice first_device_of(cl_context context);

}  // namespace copyplan::intercept::opencl
